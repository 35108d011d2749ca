"""The first process of the namespaces that `hosts.isolated` makes."""

import json
import sys
from pkgutil import resolve_name

from benchmarks.chaos.hosts import Broken

if __name__ == "__main__":
    try:
        print(json.dumps(resolve_name(sys.argv[1])(*json.loads(sys.argv[2]))))
    except Broken as error:
        sys.exit(str(error))
