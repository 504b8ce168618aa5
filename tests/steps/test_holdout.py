from tests.support.recipes import column, step, sync


def test_a_row_never_changes_sides_and_equal_values_share_one(recipe, upstream):
    upstream.publish("a")
    upstream.write("a", 2000)
    path = recipe("made", step("holdout", fraction=0.1))
    sync(path, mirror=upstream.host.url)
    held = column("made", "text", "validation")
    assert 160 < len(held) < 240
    # These are promised for all later releases.
    assert held[:3] == ["text 14", "text 15", "text 34"]

    upstream.publish("b", "a")
    upstream.write("b", 3000)
    sync(path, mirror=upstream.host.url)
    assert column("made", "text", "validation")[-len(held) :] == held
    assert not set(column("made", "text", "validation")) & set(column("made", "text", "train"))


def test_another_seed_holds_other_rows_out(recipe, upstream):
    upstream.write("a", 200)
    upstream.sync()
    for seed in (0, 1):
        sync(recipe(f"seed{seed}", step("holdout", fraction=0.5, by="id", split="test", seed=seed)))
    assert column("seed0", split="test") != column("seed1", split="test")
