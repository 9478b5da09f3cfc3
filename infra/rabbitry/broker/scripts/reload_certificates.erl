%% New connections read the certificate files afresh. Those between nodes have a cache of their own.
ssl:clear_pem_cache(),
catch gen_server:call(ssl_pem_cache_dist, {unconditionally_clear_pem_cache, self()}),
true
