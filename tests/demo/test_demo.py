from rankq.demo import shop


def test_the_demo_runs_on_a_users_own_files(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events, items = shop.generate(users=15, items=60, events=150).write(tmp_path)
    items.write_text("item_id,title\n" + "".join(f"i{n},[bold]Thing\x1b {n}\n" for n in range(60)))

    done = command("demo", events, "--items", items)

    history, before, after = done.stdout.replace("The user clicks", "A worker recommends").split(
        "A worker recommends"
    )
    assert all("[bold]Thing" in part for part in (history, before, after))
    assert "(new)" in after
    assert "\x1b" not in done.stdout
    assert "1,500 items shown in 150 lists" in (tmp_path / "rankq-demo.html").read_text()


def test_a_file_that_is_not_there_gets_one_line(command, tmp_path):
    done = command("demo", tmp_path / "none.csv")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
