%% Undoes `stop_app`. A VM that has only just started is about to boot by itself.
{Uptime, _} = statistics(wall_clock),
IsIdle = rabbit_boot_state:get() =:= stopped andalso whereis(rabbit_boot) =:= undefined,
IsIdle andalso (Uptime > 5000) andalso is_pid(spawn(fun() ->
    group_leader(whereis(user), self()),
    rabbit:start()
end))
