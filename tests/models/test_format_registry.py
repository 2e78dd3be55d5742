"""The registry of API formats."""

from typing import get_protocol_members

import pytest

from evalpond.models.format_registry import CHAT_FORMAT_MODULES, load_api_format
from evalpond.models.formats.base import ApiFormat


@pytest.mark.parametrize("format_name", CHAT_FORMAT_MODULES)
def test_registered_chat_format_implements_protocol(format_name):
    assert get_protocol_members(ApiFormat) <= vars(load_api_format(format_name)).keys()
