// Calls to the controller. In a reply, a field that is zero or empty is left out.

export function signIn() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  localStorage.setItem("key", key);
  history.replaceState(null, "", "#/");
}

export async function call(name, request = {}) {
  const reply = await fetch(`api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${localStorage.getItem("key")}` },
    body: JSON.stringify(request),
  }).catch(() => new Response("cannot reach the dashboard's server", { status: 503 }));
  if (reply.ok) return reply.json();
  throw Object.assign(new Error((await reply.text()).trim()), { status: reply.status });
}
