from tests.support.stores import bucket, folder, place, s3, upstream  # noqa: F401
