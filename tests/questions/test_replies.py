import pytest

from forgebot.services.questions import replies
from forgebot.services.questions.matching import Question

QUESTIONS = [Question(id=name, title="Ship it?") for name in ("k3m9xq2a", "p7r2tt4b")]


@pytest.mark.parametrize(
    ("text", "addressed", "expected"),
    [
        (" Yes\r\n", False, ("Yes", None)),
        ("@bot, 2", True, ("2", None)),
        ("@my-app[bot]: 2", True, ("2", None)),
        ("P7R2TT4B: no", False, ("no", "p7r2tt4b")),
        ("@bot question `p7r2tt4b` 1", True, ("1", "p7r2tt4b")),
        ("> Deploy?\r\n> Question p7r2tt4b\r\n\r\nYes", False, ("Yes", "p7r2tt4b")),
        ("> Deploy?\n\n@bot Yes", True, ("Yes", None)),
        ("It says:\n> no space\nso wait", False, ("It says:\n> no space\nso wait", None)),
        ("unlike p7r2tt4b", False, ("unlike p7r2tt4b", None)),
    ],
)
def test_a_reply_names_its_question_by_id_or_by_quoting(text, addressed, expected):
    reply = replies.read(text, QUESTIONS, addressed=addressed)
    assert (reply.words, reply.named) == expected


def test_what_is_said_to_a_colleague_is_no_option():
    def words(text):
        return replies.read(text, QUESTIONS, addressed=True, names=["App[bot]", "app"]).words

    assert words("@carol approve\n@app mend the docs").startswith("@carol approve")
    assert words("@app[bot] approve") == words("@APP. approve") == "approve"
