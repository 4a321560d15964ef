"""Adds an empty PDF signature field for each role of the sign-off."""

from collections.abc import Sequence
from typing import Any

import pydyf

POINTS_PER_PIXEL = 0.75
_PRINT_FLAG = 4


def add_signature_fields(document: Any, pdf: Any, roles: Sequence[str]) -> None:
    """Add a field over each element of the WeasyPrint `document` whose id is `signature-N`.

    N counts `roles` from 1. The field's name (`/T`) is that id, and its alternate name (`/TU`) is the role.
    `pdf` is the document's `pydyf.PDF`. A role whose element a custom template omits gets no field.
    """
    field_references = []
    for page, page_reference in zip(document.pages, pdf.page_references, strict=True):
        for number, role in enumerate(roles, start=1):
            name = f"signature-{number}"
            if name not in page.anchors:
                continue
            left, top, right, bottom = page.anchors[name]  # In CSS pixels from the top left corner.
            corners = (left, page.height - bottom, right, page.height - top)
            rectangle = [round(POINTS_PER_PIXEL * pixels, 2) for pixels in corners]
            field = _add_field(pdf, name, role, rectangle, page_reference)
            page_object = pdf.objects[int(page_reference.split()[0])]
            page_object.setdefault("Annots", pydyf.Array()).append(field.reference)
            field_references.append(field.reference)
    if field_references:
        form = pdf.catalog.setdefault("AcroForm", pydyf.Dictionary({"Fields": pydyf.Array()}))
        form["Fields"].extend(field_references)


def _add_field(pdf: Any, name: str, role: str, rectangle: list[float], page_reference: bytes) -> Any:
    left, bottom, right, top = rectangle
    bounding_box = pydyf.Array([0, 0, round(right - left, 2), round(top - bottom, 2)])
    # PDF/A requires an appearance stream on every widget, including an empty one.
    appearance = pydyf.Stream([], {"Type": "/XObject", "Subtype": "/Form", "BBox": bounding_box})
    pdf.add_object(appearance)
    field = pydyf.Dictionary(
        {
            "Type": "/Annot",
            "Subtype": "/Widget",
            "FT": "/Sig",
            "T": pydyf.String(name),
            "TU": pydyf.String(role),
            "Rect": pydyf.Array(rectangle),
            "F": _PRINT_FLAG,
            "P": page_reference,
            "AP": pydyf.Dictionary({"N": appearance.reference}),
        }
    )
    pdf.add_object(field)
    return field
