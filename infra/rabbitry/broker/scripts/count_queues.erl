%% The messages and consumers of `queues`, and of every queue in `vhosts`.
%include queue_tools
#{<<"queues">> := Queues, <<"vhosts">> := Vhosts} = Input,
CountAll(lists:map(QueueName, Queues) ++ lists:flatmap(fun rabbit_amqqueue:list_names/1, Vhosts))
