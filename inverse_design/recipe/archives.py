"""ZIP archives, which .xlsx and .npz files are."""

import io
import zipfile

MAX_MEMBERS = 10_000
_ENTRY = b"PK\x01\x02"  # begins each member's entry in the directory
_BOUNDED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks the others without a bound


def unpacked(data: bytes, limit: int, kind: str) -> dict[str, bytes]:
    """Each member by its name, and no more of it than its entry states. Raises ValueError."""
    if data.count(_ENTRY) > MAX_MEMBERS:
        raise ValueError(f"it is past the limit of {MAX_MEMBERS} packed files")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if any(each.compress_type not in _BOUNDED for each in members):
                cause = "it is packed by another method than deflate; save it again"
            elif sum(each.file_size for each in members) > limit:
                cause = f"unpacked, it is past the limit of {limit} bytes"
            else:
                return {each.filename: archive.open(each).read(each.file_size) for each in members}
    except Exception as error:  # ZIP fails in many ways
        raise ValueError(f"not {kind}, or a damaged one") from error
    raise ValueError(cause)
