%% Applies the few rabbitmq.conf keys that need no restart.
maps:foreach(fun
    (<<"vm_memory_high_watermark.relative">>, Text) ->
        Share = binary_to_float(Text),
        application:set_env(rabbit, vm_memory_high_watermark, Share, [{persistent, true}]),
        vm_memory_monitor:set_vm_memory_high_watermark(Share);
    (<<"cluster_partition_handling">>, Text) ->
        Strategy = binary_to_atom(Text),
        application:set_env(rabbit, cluster_partition_handling, Strategy, [{persistent, true}])
end, Input),
true
