%% Carries out each order of the input in turn.
%include queue_tools
%include mover
[case MoveApart(Order) of {failed, _, Text} -> #{failure => Text}; Outcome -> Outcome end || Order <- Input]
