"""The keeper's part in running images. It is loaded with the first request about one.

No module here may import anything later than at its top: a forked child soon has only the image's files in sight.
"""
