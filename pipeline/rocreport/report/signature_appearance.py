"""The visible part of a digital signature: the signer's name and the date, above the sign-off's lines."""

from datetime import date

from markupsafe import Markup

from rocreport.report.i18n import _, use_locale
from rocreport.report.pdf import build_layout
from rocreport.report.table_layout import truncate_text

_MAX_NAME_LENGTH = 60
_PAGE = Markup("""<html lang="{language}"><style>
@page {{ size: {width}pt {height}pt; margin: 0 }}
body {{ margin: 0; color: #17212b; font: 8.5pt/1.2 "Inter", "Noto Sans", "Noto Sans CJK JP", sans-serif }}
p {{ position: absolute; bottom: 1pt; margin: 0; overflow-wrap: anywhere }}
</style>
<p style="left: 0; width: 36%"><b>{name}</b></p>
<p style="left: 39.5%; width: 37%">{statement}</p>
<p style="left: 79%">{day}</p></html>""")


def render_signature_appearance(signer_name: str, day: date, width: float, height: float, language: str) -> bytes:
    """Return a one-page PDF of `width` by `height` points, with its fonts embedded as PDF/A requires."""
    with use_locale(language):
        statement = _("Signed digitally")
    name = truncate_text(signer_name, _MAX_NAME_LENGTH)
    html = _PAGE.format(language=language, width=width, height=height, name=name, statement=statement, day=day)
    content: bytes = build_layout(str(html)).write_pdf()
    return content
