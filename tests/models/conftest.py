from support.target_fixtures import (  # noqa: F401
    call_target,
    call_targets,
    make_model_target,
    make_target,
    short_backoff_and_no_proxy,
)
