"""Labels in other languages. The finders know only the English words, so a label is translated before they read it."""

from __future__ import annotations

import functools

from ..secrets.values import compiled

_WORDS_BY_MEANING = {
    "phone": """
        telefon telefonnummer telefonu rufnummer handy handynummer mobil mobilnummer téléphone portable teléfono
        telefono móvil movil celular telefone telemóvel cellulare telefoon telefoonnummer mobiel komórka
        тел телефон телефона мобильный 電話 电话 手机 手機 携帯 전화 휴대폰 연락처
    """,
    "call": "bel llámame llamame appelez chiamami ligue позвоните",
    "card": """
        karte kreditkarte kartennummer kreditkartennummer carte tarjeta cartão cartao carta kaartnummer karta karty
        карта карты カード 卡号 卡號 信用卡 카드
    """,
    "order": """
        bestellung bestellnummer auftrag auftragsnummer rechnung rechnungsnummer sendungsnummer commande facture
        pedido factura fatura encomenda ordine fattura bestelling factuur zamówienie zamówienia
        заказ заказа 注文 订单 訂單 주문
    """,
    # As in `order number is`, these may stand between a label and its value.
    "is": "nummer numéro numero número numer номер ist lautet est es é è le op al",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS_BY_MEANING.items() for word in words.split()}
_FIRST_UNSPACED = "\u3040"  # From here on, scripts join a word to what follows it.
_UNSPACED = "|".join(word for word in _MEANINGS if word >= _FIRST_UNSPACED)
_UNSPACED_ENDING = "(?:番号|号码|號碼|号|號|번호)?(?:は|是|为|為|는|은)?"
_WORD = rf"(?P<unspaced>{_UNSPACED}){_UNSPACED_ENDING}|[A-Za-z\u00c0-\u052f]+"
_PUNCTUATION_AS_SPACES = {code: " " for code in range(128) if not chr(code).isalpha()}

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re


def in_english(label: str) -> str:
    """Translates the known words of a label, and leaves the rest: `Mi móvil es` becomes `Mi phone is`."""
    if label.isascii() and _MEANINGS.keys().isdisjoint(label.lower().translate(_PUNCTUATION_AS_SPACES).split()):
        return label  # Every number's label is read, and most have nothing to translate.
    return compiled(_WORD).sub(_translated, label)


@functools.cache
def with_translations(words: frozenset[str]) -> list[str]:
    """These English words, and each word that `in_english` turns into one of them."""
    return [*words, *(word for word, meaning in _MEANINGS.items() if meaning in words)]


def _translated(word: re.Match[str]) -> str:
    if word["unspaced"]:
        return f" {_MEANINGS[word['unspaced']]} "
    return _MEANINGS.get(word[0].lower(), word[0])
