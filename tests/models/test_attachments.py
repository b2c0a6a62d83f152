import base64

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from axon.errors import ProjectError
from axon.images import MAX_FILE_BYTES
from axon.models import ModelSettings, attach, open_model
from axon.models.attachments import MAX_PAGES
from axon.models.model import Message
from tests.models.calls import call

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def write_pdf(path, pages=1, text="", password=None):
    def table(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    writer = PdfWriter()
    for _ in range(pages):
        page = writer.add_blank_page(600, 800)
        font = table(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
        page[NameObject("/Resources")] = table(Font=table(F=font))
        content = DecodedStreamObject()
        content.set_data(f"BT /F 1 Tf ({text}) Tj ET".encode())
        page.replace_contents(content.flate_encode())
    if password:
        writer.encrypt(password)
    writer.write(path)
    return path


@pytest.mark.parametrize(
    ("data", "kind"),
    [(PNG, "png"), (b"\xff\xd8\xff\xe0", "jpeg"), (b"GIF89a", "gif"), (b"RIFF\n\0\0\0WEBP", "webp")],
)
def test_the_content_decides_the_type(tmp_path, data, kind):
    (file := tmp_path / "写真.jpg").write_bytes(data)
    attachment = attach(file)
    assert (attachment.name, attachment.media_type, attachment.data) == ("写真.jpg", f"image/{kind}", data)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda file: None, "No such file"),
        (lambda file: file.mkdir(), "directory"),
        (lambda file: file.write_bytes(b""), "not a PNG"),
        (lambda file: file.write_text("notes"), "not a PNG"),
        (lambda file: file.write_bytes(PNG + bytes(MAX_FILE_BYTES)), "20 MiB"),
        (lambda file: file.write_bytes(b"%PDF-1.7\ncut off"), "damaged"),
        (lambda file: write_pdf(file, password="secret"), "password"),
        (lambda file: write_pdf(file, pages=MAX_PAGES + 1), "600 pages"),
    ],
)
def test_a_file_that_cannot_go_is_named_with_the_cause(tmp_path, make, says):
    make(file := tmp_path / "report.pdf")
    with pytest.raises(ProjectError, match=rf"report\.pdf.*{says}"):
        attach(file)


def test_a_pdf_is_bounded_by_its_pages_and_text_however_well_they_compress(tmp_path, spec):
    pdf = attach(write_pdf(tmp_path / "a.pdf", pages=3, text="a b " * 25_000))
    assert len(pdf.data) < 10_000
    assert open_model(spec, ModelSettings()).input_bound([Message("user", "", (pdf,))]) > 3 * (100_000 + 4_784)


async def test_each_provider_gets_attachments_in_its_own_form(serve, tmp_path):
    provider = serve("a", "b")
    (tmp_path / "a.png").write_bytes(PNG)
    files = attach(tmp_path / "a.png"), attach(write_pdf(tmp_path / "b.pdf"))
    png, pdf = (base64.b64encode(file.data).decode() for file in files)
    for name in ("openai:mock-1", "anthropic:mock-1"):
        await call(name, [Message("user", "Compare.", files)])
    openai, anthropic = (request["messages"][0]["content"] for request in provider.requests)
    assert openai == [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png}", "detail": "high"}},
        {"type": "file", "file": {"filename": "b.pdf", "file_data": f"data:application/pdf;base64,{pdf}"}},
        {"type": "text", "text": "Compare."},
    ]
    assert anthropic == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": pdf}},
        {"type": "text", "text": "Compare."},
    ]
