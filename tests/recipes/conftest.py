from tests.support.recipes import recipe, source  # noqa: F401
from tests.support.stores import bucket, folder, place, s3, upstream  # noqa: F401
