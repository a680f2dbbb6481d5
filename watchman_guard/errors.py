"""Every error that the package raises on purpose. Messages name the cause, and never quote a prompt or a key."""


class WatchmanError(Exception):
    """The root of the tree. `status` and `code` are what a caller of the proxy is told."""

    status = 500
    code = "internal_error"


class ConfigError(WatchmanError):
    """An option, a configuration file or the installation is wrong."""


class PolicyError(ConfigError):
    """A policy is invalid."""


class DataError(WatchmanError):
    """A file of conversations cannot be used."""


class BadRequest(WatchmanError):
    """A request cannot be checked as it stands. No policy lets such a request through."""

    status = 400
    code = "invalid_request"


class Unauthorized(BadRequest):
    status = 401
    code = "invalid_api_key"


class NotFound(BadRequest):
    status = 404
    code = "not_found"


class UnguardedRoute(NotFound):
    code = "unguarded_route"


class UnknownResponse(BadRequest):
    """The request builds on something stored at the provider that the guard has no state for."""

    code = "previous_response_not_found"


class TooLarge(BadRequest):
    status = 413
    code = "request_too_large"


class UpstreamError(WatchmanError):
    status = 502
    code = "upstream_error"


class CheckFailed(WatchmanError):
    """The check could not run. That is neither a refusal nor a pass."""

    status = 503
    code = "check_failed"


class ClassifierError(CheckFailed):
    code = "classifier_error"


class StoreError(CheckFailed):
    code = "store_error"


class StoreFull(StoreError):
    code = "store_full"


class Overloaded(CheckFailed):
    code = "overloaded"


class DeadlineMissed(CheckFailed):
    code = "deadline_missed"
