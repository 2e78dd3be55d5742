"""Images in prompts and in an example's messages."""

from base64 import b64encode

import pytest

from evalpond.core.errors import BadInput
from evalpond.core.types import Example
from support.endpoint import FakeEndpoint

IMAGE_BYTES = bytes(range(256)) * 40
IMAGE_PROMPT = [{"role": "user", "content": ["What is it?", {"image": "{{ question }}"}]}]


@pytest.fixture(autouse=True)
def suite_directory(tmp_path, monkeypatch):
    directory = tmp_path / "suite"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-0123456789")
    return directory


@pytest.fixture
def image_call(suite_directory, make_target, call_target):
    """The request and the output of a call whose prompt names an image file."""
    (suite_directory / "cat.png").write_bytes(IMAGE_BYTES)
    with FakeEndpoint(lambda request: "a cat") as endpoint:
        target = make_target({"model": "openai:m", "base_url": endpoint.url}, IMAGE_PROMPT)
        output = call_target(target, "cat.png")
    return endpoint.requests[0], output


def test_image_file_in_request_is_complete_data_url(image_call):
    request, _ = image_call
    expected_url = f"data:image/png;base64,{b64encode(IMAGE_BYTES).decode()}"
    assert request.prompt[1] == {"type": "image_url", "image_url": {"url": expected_url}}


def test_image_file_in_stored_messages_omits_data(image_call):
    _, output = image_call
    assert "data:image/png" in str(output.messages)
    assert len(str(output.messages)) < 300


def test_target_description_with_changed_image_differs(suite_directory, make_target):
    descriptions = []
    for image_bytes in (IMAGE_BYTES, IMAGE_BYTES[::-1]):
        (suite_directory.parent / "cat.png").write_bytes(image_bytes)
        descriptions.append(make_target("openai:m", [{"content": [{"image": "../cat.png"}]}]).describe())
    assert descriptions[0] != descriptions[1]


@pytest.mark.parametrize(
    "path_template", ["../private.png", "{parent}/private.png", "link.png", "notes.txt", "a\0.png", ""]
)
def test_image_path_from_dataset_to_disallowed_file_raises_bad_input(
    path_template, suite_directory, make_target
):
    private_image = suite_directory.parent / "private.png"
    private_image.write_bytes(IMAGE_BYTES)
    (suite_directory / "link.png").symlink_to(private_image)
    (suite_directory / "notes.txt").write_text("private")
    target = make_target("openai:m", IMAGE_PROMPT)
    example = Example(inputs={"question": path_template.format(parent=suite_directory.parent)})
    with pytest.raises(BadInput):
        target.validate_example(example)


def test_image_path_in_messages_input_raises_bad_input(make_target):
    example = Example(inputs={"messages": [{"role": "user", "content": [{"image": "a.png"}]}]})
    with pytest.raises(BadInput, match="not a URL"):
        make_target("openai:m").validate_example(example)
