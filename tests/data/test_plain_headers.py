import io

import pytest
from PIL import Image, PngImagePlugin

from acutance.errors import UserError
from acutance.media.pictures import picture_size, read_picture
from acutance.media.plain_headers import plain_size

SIDEWAYS = Image.Exif()
SIDEWAYS[0x0112] = 6
XMP = '<x tiff:Orientation="6"/>'


def with_text(key, value):
    (text := PngImagePlugin.PngInfo()).add_itxt(key, value, zip=True)
    return {"pnginfo": text}


@pytest.mark.parametrize(
    ("name", "mode", "options", "is_plain"),
    [
        *(("a.png", mode, {}, True) for mode in ("1", "L", "P", "RGBA", "I;16")),
        ("a.png", "RGB", with_text("Software", "any"), True),
        ("a.png", "RGB", with_text("XML:com.adobe.xmp", XMP), False),
        ("a.png", "RGB", {"exif": SIDEWAYS}, False),
        ("a.jpg", "L", {"comment": "any"}, True),
        ("a.jpg", "RGB", {"progressive": True}, True),
        ("a.jpg", "RGB", {"icc_profile": bytes(5000)}, False),
        ("a.jpg", "RGB", {"exif": SIDEWAYS}, False),
        ("a.jpg", "RGB", {"xmp": XMP.encode()}, False),
        ("a.bmp", "RGB", {}, False),
    ],
)
def test_the_size_is_that_of_the_decoded_picture(tmp_path, name, mode, options, is_plain):
    Image.new(mode, (300, 7)).save(file := tmp_path / name, **options)
    assert plain_size(file.read_bytes()[:4096]) == ((7, 300) if is_plain else None)
    assert picture_size(file) == read_picture(file).shape[:2]


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_header_that_is_cut_anywhere_is_left_to_pillow(tmp_path, kind):
    Image.new("RGB", (9, 7)).save(encoded := io.BytesIO(), kind)
    content = encoded.getvalue()
    end = content.index(b"IDAT" if kind == "PNG" else b"\xff\xda")
    assert {plain_size(content[:length]) for length in range(end + 4)} == {None}
    (tmp_path / "a").write_bytes(content[:19] + b"\x55" + content[20:30])
    with pytest.raises(UserError, match="cannot be read"):
        picture_size(tmp_path / "a")
