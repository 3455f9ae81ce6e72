"""Runs one statement on Trino and prints its rows, starting in far less time than Trino's own Java client."""

import json
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit


def main(url: str, sql: str) -> None:
    target = urlsplit(url)
    _, catalog, schema = target.path.split("/")
    headers = {"X-Trino-User": "bench", "X-Trino-Catalog": catalog, "X-Trino-Schema": schema}
    connection = HTTPConnection(target.hostname or "", target.port)
    connection.request("POST", "/v1/statement", sql.encode(), headers)
    while True:
        page = json.load(connection.getresponse())
        if "error" in page:
            sys.exit(page["error"]["message"])
        for row in page.get("data", []):
            print(*row, sep=",")
        if "nextUri" not in page:
            return
        connection.request("GET", urlsplit(page["nextUri"]).path, headers=headers)


if __name__ == "__main__":
    main(*sys.argv[1:])
