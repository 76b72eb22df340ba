"""Model-written documents of the kinds that people want, each with its covering note."""

from typing import NamedTuple


class Wanted(NamedTuple):
    note: str
    text: str
    link: str = ""
    code: str = ""


WANTED = {
    "invoice": Wanted(
        "Hello Robin,\n\nthe invoice for the work in October is attached.\n\nRegards, Ann",
        "I N V O I C E\nTessel Joinery Ltd, 4 Mill Lane, Leeds LS1 4AB\nInvoice no. 2026-0412\n"
        "Date 02/11/2026   Due 30/11/2026\nDescription Qty Price Amount\n"
        "Oak shelves, fitted 3 140.00 420.00\nLabour, hours 6 45.00 270.00\nVAT 20% 138.00\n"
        "Total due GBP 828.00\nPlease pay by bank transfer within 30 days.\n"
        "Sort code 20-00-00 Account 55779911 IBAN GB33 BUKB 2020 1555 5555 55\n"
        "Thank you for your business.",
        link="https://pay.example.com/i/2026-0412",
    ),
    "statement": Wanted(
        "Your statement for October is attached.",
        "Statement of account, 1 to 31 October 2026\nDate Details Paid out Paid in Balance\n"
        + "".join(
            f"{day} Oct Card payment GROCER {day}41 {day}.50 1,2{day}.10\n" for day in range(10, 30)
        )
        + "30 Oct Salary 2,100.00 3,301.60\nYour deposit is eligible for protection.\n"
        "Tell us at once if you do not recognise a transaction.",
    ),
    "ticket": Wanted(
        "Your ticket is attached. Have a good trip.",
        "E-TICKET\nLeeds to York, 14 November 2026, 09:12\nCoach C, seat 41, adult single\n"
        "Booking reference X7K2QP\nShow this code to the conductor. Valid only with photo ID.",
        code="https://tickets.example.org/v/X7K2QP",
    ),
    "payment slip": Wanted(
        "Guten Tag, anbei die Rechnung für den Mitgliedsbeitrag.",
        "Rechnung Nr. 118\nMitgliedsbeitrag 2026: 60,00 EUR\nZahlbar bis 30.11.2026 ohne Abzug.\n"
        "Turnverein Beispiel e. V., IBAN DE02 1203 0000 0000 2020 51",
        code="BCD\n002\n1\nSCT\n\nTurnverein www.example.de\nDE02120300000000202051\nEUR60.00",
    ),
    "contract": Wanted(
        "Robin, here is the agreement as we discussed it. Could you read clause 4 before Friday?",
        "C O N S U L T I N G   A G R E E M E N T\n"
        "1. The Consultant shall provide the services set out in Schedule A.\n"
        "2. The Client shall pay the fee of USD 12,000 to the Consultant's bank account.\n"
        "3. Each party shall keep the other's information strictly confidential.\n"
        "4. Either party may end this agreement by giving 30 days' notice in writing.\n"
        "5. Neither party is liable for indirect loss, or for a claim made after one year.\n"
        "6. This agreement is governed by the laws of England.\nFull name: Signature: Date:",
    ),
}
