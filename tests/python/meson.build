shared_module('deleted_thread_state', 'deleted_thread_state.c', kwargs: host_options)
