from rabbitry.cli.printing import print_table


def test_a_name_in_a_table_cannot_reach_the_terminal(capsys):
    print_table(("queue", "consumers"), [("[red]คิว\x1b[2J\n", None)])
    assert capsys.readouterr().out.splitlines()[1].split() == ["[red]คิว\\x1b[2J\\n", "-"]
