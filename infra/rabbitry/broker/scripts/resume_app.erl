%% Undoes `stop_app`, or the drain of a node that has no peer to say so.
%% A VM that has only just started is about to boot by itself.
{Uptime, _} = statistics(wall_clock),
case {rabbit_boot_state:get(), whereis(rabbit_boot)} of
    {stopped, undefined} when Uptime > 5000 ->
        spawn(fun() -> group_leader(whereis(user), self()), rabbit:start() end);
    {ready, _} ->
        rabbit_maintenance:is_being_drained_local_read(node()) andalso rabbit_maintenance:revive();
    _ -> ok
end,
true
