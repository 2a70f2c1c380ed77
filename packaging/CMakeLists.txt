# What `cmake --install` and the packages hold.

install(TARGETS ${programs} COMPONENT programs)
install(FILES completions/ctl.bash RENAME ctl DESTINATION share/bash-completion/completions
  COMPONENT programs)
# Debian's zsh looks in the first under /usr, and every zsh in the second under /usr/local.
foreach(folder vendor-completions site-functions)
  install(FILES completions/ctl.zsh RENAME _ctl DESTINATION share/zsh/${folder} COMPONENT programs)
endforeach()
install(DIRECTORY ../deploy/ DESTINATION share/muster USE_SOURCE_PERMISSIONS COMPONENT programs)
install(DIRECTORY ../docs ../examples/demo DESTINATION share/doc/muster COMPONENT programs
  PATTERN __pycache__ EXCLUDE)
install(FILES ../README.md ../LICENSE DESTINATION share/doc/muster COMPONENT programs)
foreach(daemon agent controller)
  install(FILES ../systemd/muster-${daemon}.service DESTINATION lib/systemd/system
    COMPONENT ${daemon})
endforeach()
install(FILES ../systemd/muster-controller.conf DESTINATION lib/sysusers.d COMPONENT controller)

# The libraries are linked in, so their licences travel with the programs.
foreach(library absl acl1 archive c-ares cli11 deflate event fmt grpc protobuf re2 spdlog sqlite3
    ssl yaml-cpp zstd)
  install(FILES /usr/share/doc/lib${library}-dev/copyright RENAME ${library} OPTIONAL
    DESTINATION share/doc/muster/licences COMPONENT programs)
endforeach()

set(pages)
foreach(program IN LISTS programs)
  add_custom_command(OUTPUT ${program}.1 DEPENDS ${program} manual.sh
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh $<TARGET_FILE:${program}> ${program}.1)
  list(APPEND pages ${CMAKE_CURRENT_BINARY_DIR}/${program}.1)
endforeach()
add_custom_target(manuals ALL DEPENDS ${pages})
add_dependencies(programs manuals)
install(FILES ${pages} DESTINATION share/man/man1 COMPONENT programs)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME muster-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Muster project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs training jobs on several GPU hosts")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME muster)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_DEPENDS "libc6 (>= 2.34)")
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SUGGESTS "git, openssh-client")
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION "This holds ctl and the daemons' programs. It starts nothing.")
foreach(daemon agent controller)
  string(TOUPPER ${daemon} key)
  set(scripts)
  foreach(script postinst prerm)
    configure_file(debian/${script}.sh ${daemon}/${script} @ONLY)
    list(APPEND scripts ${CMAKE_CURRENT_BINARY_DIR}/${daemon}/${script})
  endforeach()
  set(CPACK_DEBIAN_${key}_PACKAGE_CONTROL_EXTRA ${scripts})
  set(CPACK_DEBIAN_${key}_PACKAGE_DEPENDS "muster (>= ${PROJECT_VERSION}), init-system-helpers, systemd")
  set(CPACK_DEBIAN_${key}_DESCRIPTION "This runs muster-${daemon} as a service.")
endforeach()
include(CPack)
