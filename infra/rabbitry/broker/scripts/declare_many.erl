%% Declares `queues`, then `bindings`, and returns the failures. The metadata store commits
%% concurrent writes together, and the broker's own import makes only a few at a time.
%include queue_tools
#{<<"queues">> := Queues, <<"bindings">> := Bindings} = Input,
OfType = fun(Type) -> [Q || #{<<"arguments">> := #{<<"x-queue-type">> := T}} = Q <- Queues, T =:= Type] end,
Bind = fun(#{<<"vhost">> := Vhost, <<"source">> := Source, <<"destination">> := Destination,
             <<"destination_type">> := Kind, <<"routing_key">> := Key, <<"arguments">> := Arguments}) ->
    ok = rabbit_binding:add({binding, {resource, Vhost, exchange, Source}, Key,
                             {resource, Vhost, binary_to_atom(Kind), Destination},
                             rabbit_misc:to_amqp_table(Arguments)}, Actor)
end,
Declared = InParallel(Declare, OfType(<<"stream">>), 1)
    ++ InParallel(Declare, OfType(<<"quorum">>), 12)
    ++ InParallel(Declare, OfType(<<"classic">>), 128),
case Failures(Declared) of
    [] -> Failures(InParallel(Bind, Bindings, 128));
    Failed -> Failed
end
