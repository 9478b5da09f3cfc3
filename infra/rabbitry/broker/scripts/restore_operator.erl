%% Gives rabbitry's own login back, through the cookie.
#{<<"username">> := User, <<"password">> := Password} = Input,
case rabbit_auth_backend_internal:lookup_user(User) of
    {ok, _} -> rabbit_auth_backend_internal:change_password(User, Password, User);
    _ -> rabbit_auth_backend_internal:add_user(User, Password, User)
end,
rabbit_auth_backend_internal:set_tags(User, [administrator], User),
true
