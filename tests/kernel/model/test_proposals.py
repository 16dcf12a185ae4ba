from sayso.kernel.model.proposals import Content, target_name

CONTENT = Content("op", "home", "ivy", "agent", "pay", "b", "account:a", {"n": "1.00"}, "USD", 1)


def test_the_digest_covers_every_field():
    others = [CONTENT._replace(**{name: "other"}) for name in Content._fields]
    assert len({each.seal(1, None).digest for each in (CONTENT, *others)}) == len(others) + 1


def test_the_hashed_bytes_keep_their_format():
    assert CONTENT.seal(1, None).body == (
        b'{"arguments":{"n":"1.00"},"build":"b","caller":"agent","currency":"USD",'
        b'"expected_version":1,"format":1,"initiator":"ivy","operation":"op",'
        b'"target":"account:a","tenant":"home","tool":"pay"}'
    )


def test_two_records_never_share_a_target_name():
    assert target_name("line", "a/b", "c") != target_name("line", "a", "b/c")
