%% Parses config files with the broker's own parsers. Each answer is {value} or {line, reason}.
#{<<"files">> := Files, <<"deepest">> := Deepest} = Input,
Text = fun(Chars) -> unicode:characters_to_binary(Chars) end,
Failure = fun(Line, Reason) -> #{line => Line, reason => Text(Reason)} end,
Conf = fun(Content) ->
    case catch conf_parse:parse(Content) of
        {_, _, {{line, Line}, _}} -> Failure(Line, "expected `key = value`");
        Parsed when is_list(Parsed) ->
            #{value => [case Entry of
                            {include, File} -> [<<"include">>, Text(File)];
                            {Key, Value} -> [Text(string:join(Key, ".")), Text(Value)]
                        end || {_, _} = Entry <- Parsed]};
        _ -> Failure(1, "expected `key = value`")
    end
end,
%% A string is a list of numbers. Those that the file wrote in quotes are taken as text.
Tagged = fun
    Tag(_, _, Depth) when Depth > Deepest -> throw(too_deep);
    Tag(T, _, _) when is_atom(T) -> [atom, atom_to_binary(T)];
    Tag(T, _, _) when is_number(T) -> [number, T];
    Tag(T, _, _) when is_binary(T) -> [binary, base64:encode(T)];
    Tag(T, S, D) when is_tuple(T) -> [tuple, [Tag(E, S, D + 1) || E <- tuple_to_list(T)]];
    Tag(T, S, D) when is_map(T) ->
        [map, [[Tag(K, S, D + 1), Tag(V, S, D + 1)] || {K, V} <- maps:to_list(T)]];
    Tag(T, S, D) when length(T) >= 0 ->
        case T =/= [] andalso (is_map_key(T, S) orelse io_lib:printable_latin1_list(T)) of
            true -> [string, Text(T)];
            false -> [list, [Tag(E, S, D + 1) || E <- T]]
        end;
    Tag(_, _, _) -> [other, null]
end,
%% The parser's own messages quote the text at fault, which may be a password.
Terms = fun(Content) ->
    case erl_scan:string(unicode:characters_to_list(Content)) of
        {ok, Tokens, _} ->
            Strings = maps:from_list([{S, true} || {string, _, S} <- Tokens]),
            case erl_parse:parse_term(Tokens) of
                {ok, Term} ->
                    try #{value => Tagged(Term, Strings, 0)}
                    catch throw:too_deep ->
                        Failure(1, io_lib:format("nested deeper than the limit of ~b levels", [Deepest]))
                    end;
                {error, {At, _, _}} -> Failure(At, "not one Erlang term with a dot at its end")
            end;
        {error, {At, _, _}, _} -> Failure(At, "a quote is not closed, or a character is not valid Erlang")
    end
end,
[case File of
     [<<"conf">>, Content] -> Conf(Content);
     [<<"terms">>, Content] -> Terms(Content)
 end || File <- Files]
