from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject


def write_pdf(path, pages):
    """A PDF with one line of text on each page."""
    writer = PdfWriter()
    for text in pages:
        page, content = writer.add_blank_page(400, 100), StreamObject()
        font = _names(
            Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica")
        )
        page[NameObject("/Resources")] = _names(Font=_names(F1=font))
        content.set_data(f"BT /F1 12 Tf 10 50 Td ({text}) Tj ET".encode())
        page[NameObject("/Contents")] = writer._add_object(content)
    writer.write(path)


def _names(**values):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in values.items()})
