# A tail call would make a hook's caller seem to stand higher on the stack than it does.
# With exceptions, Clang makes it load libstdc++, which allocates.
player_object = static_library('player', 'player.cc', include_directories: root_include,
                               cpp_args: host_arguments + [
                                 '-fno-optimize-sibling-calls', '-fno-exceptions'])
executable('player', link_whole: player_object, link_with: weak_hooks_library,
           dependencies: host_dependencies)
# As if the runtime were linked statically: the program binds its own weak hooks.
foreach name, objects : {'weak': [], 'strong': [strong_hooks_object]}
  executable('player_' + name + '_hooks', weak_hooks_source, objects, link_whole: player_object,
             kwargs: host_options)
endforeach
