import KeystoreCryptography
import KeystorePEM
import KeystoreX509
import SecretMemory
import Testing

@Suite struct CertificateFileTests {
    let key: PublicHalf
    let authority: Authority
    let leaf: [UInt8]
    var root: [UInt8] { authority.certificate.der }

    init() throws {
        key = try KeyPair(generating: .ed25519).publicHalf
        authority = try Authority(named: "root")
        leaf = try authority.issue(for: key.der, commonName: "leaf", [])
    }

    func pem(_ ders: [UInt8]...) -> [UInt8] { ders.flatMap { PEM.text("CERTIFICATE", $0).utf8 } }

    func chain(in file: [UInt8], atMost limit: Int = 8) throws -> [[UInt8]] {
        try CertificateFile(SecretBytes(copying: file)).chain(for: key, atMost: limit).map(\.der)
    }

    @Test func theChainIsOrderedFromTheKeyAndHoldsEachOnce() throws {
        #expect(try chain(in: pem(root, leaf, root)) == [leaf, root])
        #expect(try chain(in: root + leaf + [0x0A]) == [leaf, root])
    }

    @Test func eachFaultIsNamed() throws {
        let renewed = try authority.issue(for: key.der, commonName: "leaf", [])
        let other = try Authority(named: "other").certificate.der
        let files: [([UInt8], CertificateFile.Fault)] = [
            ([], .noCertificate), (Array(PEM.text("CERTIFICATE REQUEST", leaf).utf8), .onlyRequest),
            (pem(leaf, root.dropLast()), .damaged(item: 2)), (leaf + root.dropLast(), .damaged(item: 2)),
            (pem(root), .noneForKey), (pem(leaf, renewed), .severalForKey(2)),
            (pem(leaf, other), .notInChain(title: "CN=other", last: "CN=leaf", issuer: "CN=root")),
        ]
        for (file, fault) in files { #expect(throws: fault) { try chain(in: file) } }
        #expect(throws: CertificateFile.Fault.tooLong(limit: 1)) { try chain(in: pem(leaf, root), atMost: 1) }
    }
}
