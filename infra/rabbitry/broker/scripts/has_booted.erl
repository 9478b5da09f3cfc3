%% Whether the broker is at work, whatever its management API does.
rabbit_boot_state:get() =:= ready
