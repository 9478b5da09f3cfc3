%% Stores the policies in `put` and drops those in `delete`, in order, and applies none of that:
%% the next policy that is written the usual way makes the broker match all queues anew.
#{<<"put">> := Put, <<"delete">> := Delete} = Input,
lists:foreach(fun(#{<<"vhost">> := Vhost, <<"name">> := Name, <<"definition">> := Keys} = Policy) ->
    Term = [{<<"pattern">>, maps:get(<<"pattern">>, Policy)},
            {<<"definition">>, maps:to_list(Keys)},
            {<<"priority">>, maps:get(<<"priority">>, Policy)},
            {<<"apply-to">>, maps:get(<<"apply-to">>, Policy)}],
    [] = [E || E <- lists:flatten([rabbit_policy:validate(Vhost, <<"policy">>, Name, Term, none)]), E =/= ok],
    rabbit_db_rtparams:set(Vhost, <<"policy">>, Name, Term)
end, Put),
lists:foreach(fun(#{<<"vhost">> := Vhost, <<"name">> := Name}) ->
    ok = rabbit_db_rtparams:delete(Vhost, <<"policy">>, Name)
end, Delete),
true
