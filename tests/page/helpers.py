import base64
import gzip
import json
import re


def page_data(path):
    """The table and the sections that a page holds, packed, for its script."""
    packed = re.search(r'<template id="data">(.*?)</template>', path.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))
