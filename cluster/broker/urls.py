"""Redis URLs: which ones are well formed, and how to show one without its secrets."""

import os
import re

HIDDEN = "***"

# Stricter than redis-py, which tries localhost for a URL without a host, database 0 for a path that is no number, and
# takes the start of a password that holds a / or a ? for a host's name.
WELL_FORMED = re.compile(
    r"""
    (?P<scheme> rediss?:// | (?P<unix> unix://) )
    (?: (?P<login> [^/?\#]* ) @ )?
    (?P<place> (?(unix) [\w.-]* / (?: (?!@/) [^?] )*
                      | (?: \[ [\w:.%]+ \] | [\w.%-]+ ) (?: : \d{0,5} )? (?: / \d* )? ) )
    (?: \? (?P<query> (?: \w+ = .* )? ) )?
    \s*
    """,
    re.VERBOSE,
)
# Options that are known to hold no secret. Anything else may be the rest of a password with a & in it.
_PUBLIC_OPTION = re.compile(
    r"(db|protocol|username|client_name|decode_responses|health_check_interval|max_connections|retry_on_timeout"
    r"|socket_\w+|ssl_(ca_certs|ca_path|cert_reqs|certfile|check_hostname|keyfile|min_version))=[^@#;]*"
)


def masked(url: str) -> str:
    """Hides a URL's secrets. Any part of a malformed one may be a secret, so only its scheme is shown."""
    parts = WELL_FORMED.fullmatch(url)
    if not parts:
        scheme = re.match(r"[a-zA-Z+]{1,16}://", url)
        return (scheme[0] if scheme else "") + HIDDEN
    user, _, password = (parts["login"] or "").partition(":")
    # A lone name is most often a password whose colon was forgotten.
    login = f"{user}:{HIDDEN}@" if password and "@" not in user else f"{HIDDEN}@" if user else ""
    query = "?" + "&".join(map(_masked_option, parts["query"].split("&"))) if parts["query"] else ""
    return parts["scheme"] + login + parts["place"] + query


def masked_in(message: str, arguments: list[str]) -> str:
    """Masks each Redis URL of a command's arguments in a message, for one that was put in the wrong place."""
    for argument in arguments:
        if found := re.search(r"(rediss?|unix)://.*[:@=].*", argument):
            url = found[0]
            # It may have been quoted as a value, or tidied as a path.
            for spelling in (url, repr(url)[1:-1], os.path.normpath(url)):
                message = message.replace(spelling, masked(url))
    return message


def _masked_option(option: str) -> str:
    if _PUBLIC_OPTION.fullmatch(option):
        return option
    name = option.partition("=")[0]
    return f"{name}={HIDDEN}" if name in ("password", "ssl_password") else HIDDEN
