import KeystorePEM
import SecretMemory
import Testing

private let der: [UInt8] = [0x30, 0x81] + (0...97)
private let clean = PEM.text("CERTIFICATE", der)

private func blocks(_ text: String) -> [PEMBlock] { PEMBlock.all(in: SecretBytes(copying: text.utf8)) }

@Test func layoutAndSurroundingTextMakeNoDifference() {
    let texts = [
        clean, clean.replacing("\n", with: "\r\n"), clean.replacing("\n", with: " "), clean.replacing(" ", with: "\n"),
        clean.replacing("\n", with: " \t\n\u{A0}\u{FEFF}"), clean.replacing("-----", with: "-"),
        clean.replacing("CERTIFICATE", with: "certificate"), String(clean.flatMap { [$0, "\0"] }),
        "Copy from BEGIN CERTIFICATE to END CERTIFICATE\n\(clean)--- End of the certificate ---\na-beginner-ca",
    ]
    for text in texts {
        #expect(blocks(text + "\n" + text).map { $0.body?.disclosed } == [der, der])
        #expect(PEM.normalized(["CERTIFICATE"], in: SecretBytes(copying: text.utf8))?.disclosed == Array(clean.utf8))
    }
}

@Test func anEndLineMayLackItsClosingDashes() {
    let unclosed = clean.replacing("END CERTIFICATE-----", with: "END CERTIFICATE")
    #expect(blocks(unclosed + "subject=CN = next\n" + clean).map { $0.body?.disclosed } == [der, der])
    #expect(blocks(unclosed + clean.replacing("-----", with: "——–")).map { $0.body?.disclosed } == [der, nil])
}

@Test func aDamagedCertificateDoesNotDropOut() {
    let texts = [
        clean.replacing("-----BEGIN CERTIFICATE-----", with: ""),
        clean.replacing("-----END CERTIFICATE-----", with: ""),
        clean.replacing("-----", with: "——–"), clean.replacing("MI", with: "M-I"), clean.replacing("MI", with: "M"),
        clean.replacing("END CERTIFICATE", with: "END PUBLIC KEY"),
    ]
    for text in texts {
        #expect(blocks(clean + text + clean).map { $0.body?.disclosed } == [der, nil, der])
        #expect(PEM.normalized(["CERTIFICATE"], in: SecretBytes(copying: (clean + text).utf8)) == nil)
    }
}

@Test func headersAreNotPartOfTheBody() throws {
    let headers = "Proc-Type: 4,ENCRYPTED\nDEK-Info: aes-128-cbc,00FF\n\nMI"
    let block = try #require(blocks(PEM.text("EC PRIVATE KEY", der).replacing("MI", with: headers)).first)
    #expect(block.kind == .privateKey && block.dekInfo == "AES-128-CBC,00FF" && block.body?.disclosed == der)
}
