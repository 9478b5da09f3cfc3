%% Quorum queues that name neither a delivery limit nor a dead-letter exchange.
Has = fun(Queue, Key) ->
    rabbit_policy:get(Key, Queue) =/= undefined
        orelse lists:keymember(<<"x-", Key/binary>>, 1, amqqueue:get_arguments(Queue))
end,
[[Vhost, Name] || Queue <- rabbit_amqqueue:list(),
                  amqqueue:get_type(Queue) =:= rabbit_quorum_queue,
                  not Has(Queue, <<"dead-letter-exchange">>),
                  not Has(Queue, <<"delivery-limit">>),
                  {resource, Vhost, queue, Name} <- [amqqueue:get_name(Queue)]]
