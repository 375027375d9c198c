"""The history behind a verdict on leaks."""


def invokes(count, kept_bytes):
    op = "op_begin ADD 0 0; malloc {} {}; op_end"
    return "".join(
        f"subgraph_begin 0 main; {op.format(block, kept_bytes(block))}; subgraph_end;"
        for block in range(1, count + 1)
    )


def test_a_leak_has_its_chart_its_rate_and_its_site(open_page, play):
    page = open_page(play(invokes(200, lambda _: 5000)).capture)
    answer = page.answer("Does it grow?").text
    assert "Yes. It grows by 5.00 kB per invoke" in answer
    assert "its trend, 5.00 kB per invoke" in answer
    assert len(page.find_all(".answer .history .bk-Figure")) == 1
    assert page.text("#findings .site").startswith("Allocated at:\n")
    assert len(page.find_all("#findings .finding .history .bk-Figure")) == 1


def test_a_doubt_has_its_chart(open_page, play):
    page = open_page(play(invokes(200, lambda block: 20_000 if block < 120 else 0)).capture)
    assert "That is unknown: ADD_0 grew by" in page.answer("Does it grow?").text
    assert len(page.find_all(".answer .history .bk-Figure")) == 1
