// Figures and states, as ctl words them.

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

export function size(bytes) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes || 1) / 10)));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  for (
    const [unit, length, part, partLength] of [["d", 86400, "h", 3600], ["h", 3600, "m", 60], [
      "m",
      60,
      "s",
      1,
    ]]
  ) {
    const rest = String(Math.floor((whole % length) / partLength)).padStart(2, "0");
    if (whole >= length) return `${Math.floor(whole / length)}${unit}${rest}${part}`;
  }
  return `${whole}s`;
}

export const seconds = (time) => (time ? Date.parse(time) : Date.now()) / 1000;

export const stateOf = (job) => job.state ?? "QUEUED";

export const toneOf = (job) =>
  ({ SUCCEEDED: "good", FAILED: "bad", RUNNING: "busy" })[stateOf(job)] ?? "warn";

export const elapsed = (job) =>
  duration(seconds(job.end_time) - seconds(job.start_time ?? job.submit_time));

export const accusation = (
  cause = {},
) => (cause.message ? (cause.suspect ? "suspect: " : "") + cause.message : "");

export function remark(job) {
  if (job.waiting_for) return `waiting for ${job.waiting_for}`;
  if (job.silent_since) return `silent for ${duration(seconds() - seconds(job.silent_since))}`;
  return accusation(job.cause);
}
