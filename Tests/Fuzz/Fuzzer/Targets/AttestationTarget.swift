import KeystoreCBOR
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import KeystoreText
import KeystoreX509

@testable import KeystoreAttestation

/// Android, App Attest and TPM evidence, through to its verdict.
struct AttestationTarget: FuzzTarget {
    /// The first byte of an input that is one part of evidence. The rest is put in its place and signed by a trusted
    /// maker, so that the checks behind the signatures are reached. Any other input is whole evidence.
    private enum Part: UInt8, CaseIterable {
        case keyDescription, appleData, assertionData, tpmData, tpmArea, tpmNames, endorsementKey, endorsementNames
    }

    private static let scope = "https://login.example.org"
    private static let challenge = "a challenge that no real device has answered".ascii
    private let (maker, device): (Maker, PrivateKey)
    private let authority: Authority
    private var (android, apple, tpm) = (AndroidPolicy(), ApplePolicy(), TPMPolicy())
    /// What each part is in evidence that is accepted.
    private var sound: [Part: [UInt8]] = [:]

    init() throws {
        maker = try Maker()
        device = try fixedKey(2)
        authority = try Authority(scalar: fixedSecret(1), certificate: maker.root.der)
        android.rootKeyIDs = [maker.root.keyID]
        android.apps = [AndroidApp("org.example.app")].compactMap(\.self)
        android.revocations = .serials(["8"])
        apple.root = PublicHalf(.ec(bits: 256, point: maker.key.publicKey.point))
        apple.appIDs = [Self.scope]
        tpm.roots = [maker.root]

        let words = CBOR(["keystored": CBOR(["owner": CBOR("uid:1"), "policy": CBOR("{}"), "enforcedBy": CBOR("{}")])])
        let data = try AuthenticatorData.encode(
            relyingParty: Self.scope, user: .present, key: KeyPair(secret: fixedSecret(2), kind: .p256).publicHalf,
            extensions: words)
        let credential = try "appattest\0\0\0\0\0\0\0".ascii + sha256(device.publicKey.point).sized
        let terms = try AttestationKeyTerms(
            identity: sha256("ada".utf8).hex, machine: nil, endorsement: ["a:1"], issuers: [maker.root.keyID],
            isRelaxed: false)
        sound = [
            .keyDescription: Self.keyDescription, .appleData: Array(data[..<37]) + credential + data[87...],
            .assertionData: Array(data[..<36]) + [1], .tpmData: data,
            .tpmArea: TPMTarget.area(of: device, .sign).encoded,
            .tpmNames: DER.sequence([Maker.tpmName] + terms.generalNames),
            .endorsementKey: TPMTarget.area(of: device, [.restricted, .decrypt], cipher: .aes128CFB).encoded,
            .endorsementNames: DER.sequence([Maker.tpmName]),
        ]
    }

    func seeds() throws -> [[UInt8]] {
        try Part.allCases.flatMap { part in
            let bytes = sound[part] ?? []
            try verify(bytes, as: part)
            return try [[part.rawValue] + bytes, Array(evidence(with: bytes, as: part).joined())]
        } + [#"{"entries": {"0A": {"status": "REVOKED"}, "7": {}}}"#.ascii]
    }

    func run(_ input: [UInt8]) throws {
        guard let part = input.first.flatMap(Part.init) else { return try readWhole(input) }
        _ = try accepts { try verify(Array(input.dropFirst()), as: part) }
    }

    /// Any error but a refusal is a finding.
    private func accepts(_ verify: () throws -> Void) throws -> Bool {
        do {
            try verify()
            return true
        } catch let refusal as Refusal {
            expect(!refusal.description.unicodeScalars.contains(where: \.altersDisplay), "a refusal can be logged")
            return false
        }
    }

    /// Relaxed policies take any root, so the public samples get as far as their challenges.
    private func readWhole(_ input: [UInt8]) throws {
        if let value = try? CBOR(decoding: input) {
            expect(try CBOR(decoding: value.encoded) == value, "CBOR reads what it wrote")
        }
        try? AndroidRevocations(list: input).check([maker.root.serial])
        var (android, apple, tpm) = (AndroidPolicy(), ApplePolicy(), tpm)
        android.isRelaxed = true
        apple.isRelaxed = true
        tpm.isRelaxed = true
        let (ders, other, time) = (Certificate.split(input), "a challenge that nothing has answered".ascii, Maker.time)
        _ = try accepts { _ = try tpm.verifyEndorsement(Certificate.chain(ders), at: time) }
        let checks = [
            { try AndroidEvidence(chain: ders).verify(challenge: other, under: android, at: time) },
            { try AppAttestEvidence(decoding: input).verify(challenge: other, under: apple, at: time) },
            { try TPMEvidence(decoding: input).verifyStatement(challenge: other) },
            {
                _ = try AppAttestAssertion(decoding: input)
                    .verify(challenge: other, key: maker.root.key, lastCounter: 0, under: apple)
            },
        ]
        for check in checks { expect(try !accepts(check), "evidence for another challenge is refused") }
    }

    private func verify(_ bytes: [UInt8], as part: Part) throws {
        let (made, challenge) = (try evidence(with: bytes, as: part), Self.challenge)
        switch part {
        case .keyDescription:
            let evidence = try AndroidEvidence(chain: made)
            _ = (evidence.needsUser(under: android), evidence.description.software.created)
            try evidence.verify(challenge: challenge, under: android, at: Maker.time)
            expect(bytes.contains(challenge) && bytes.contains("org.example.app".ascii), "it names challenge and app")
        case .appleData:
            try AppAttestEvidence(decoding: made[0]).verify(challenge: challenge, under: apple, at: Maker.time)
            expect(bytes[..<32] == sound[part]?[..<32] && bytes[33..<87] == sound[part]?[33..<87], "app and key hold")
        case .assertionData:
            let counter = try AppAttestAssertion(decoding: made[0])
                .verify(challenge: challenge, key: maker.root.key, lastCounter: 0, under: apple)
            expect(counter > 0 && bytes[..<32] == sound[part]?[..<32], "the app holds, and the counter rises")
        case .tpmData, .tpmArea, .tpmNames:
            let evidence = try TPMEvidence(decoding: made[0])
            _ = (evidence.claims, evidence.tpm, evidence.endorsementChain)
            try evidence.verify(
                challenge: challenge, scope: Self.scope, issuer: maker.root, identity: "ada", under: tpm)
            expect(evidence.key.der == device.publicKey.der, "the key is the one that was certified")
        case .endorsementKey, .endorsementNames:
            _ = try authority.certify(
                attestationKey: TPMTarget.area(of: maker.key, [.restricted, .sign]).encoded,
                endorsementKey: part == .endorsementKey ? bytes : sound[.endorsementKey] ?? [],
                endorsementCertificates: made, for: "ada", under: tpm, at: Maker.time)
        }
    }

    /// A chain of certificates, or one CBOR object.
    private func evidence(with bytes: [UInt8], as part: Part) throws -> [[UInt8]] {
        func chosen(_ wanted: Part) -> [UInt8] { wanted == part ? bytes : sound[wanted] ?? [] }
        func object(_ format: String, _ statement: CBOR, _ data: [UInt8]) -> [[UInt8]] {
            [CBOR(["fmt": CBOR(format), "attStmt": statement, "authData": .bytes(data)]).encoded]
        }
        switch part {
        case .keyDescription:
            return [try maker.issue(for: device, [(KeyDescription.id, bytes)]), maker.root.der]
        case .appleData:
            let nonce = DER.sequence([DER.explicit(1, DER.octets(try sha256(bytes + Self.challenge)))])
            let leaf = try maker.issue(for: device, [([1, 2, 840, 113_635, 100, 8, 2], nonce)])
            return object("apple-appattest", CBOR(["x5c": .array([.bytes(leaf), .bytes(maker.root.der)])]), bytes)
        case .assertionData:
            let signature = try maker.key.sign(message: sha256(bytes + Self.challenge))
            return [CBOR(["signature": .bytes(signature), "authenticatorData": .bytes(bytes)]).encoded]
        case .tpmData, .tpmArea, .tpmNames:
            let (data, area) = (chosen(.tpmData), chosen(.tpmArea))
            let info = try TPMTarget.certifyInfo(
                name: [0, 0x0B] + sha256(area), extraData: sha256(data + Self.challenge))
            let leaf = try maker.issue(for: maker.key, [(.subjectAltName, chosen(.tpmNames))])
            let statement = try CBOR([
                "alg": .integer(-7), "sig": .bytes(maker.key.sign(message: info)), "ver": CBOR("2.0"),
                "x5c": .array([.bytes(leaf)]), "pubArea": .bytes(area), "certInfo": .bytes(info),
            ])
            return object("tpm", statement, data)
        case .endorsementKey, .endorsementNames:
            return [try maker.issue(for: device, [(.subjectAltName, chosen(.endorsementNames))])]
        }
    }

    private static var keyDescription: [UInt8] {
        let package = DER.sequence([DER.octets("org.example.app".ascii), DER.integer(1)])
        let application = DER.octets(DER.sequence([DER.set([package]), DER.set([DER.octets([1, 2])])]))
        let software = [DER.explicit(701, DER.integer(Maker.time * 1000)), DER.explicit(709, application)]
        let hardware = [
            DER.explicit(1, DER.set([DER.integer(2)])), DER.explicit(5, DER.set([DER.integer(4)])),
            DER.explicit(504, DER.integer(2)), DER.explicit(509, DER.null), DER.explicit(702, DER.integer(0)),
            DER.explicit(704, DER.sequence([DER.octets([]), DER.boolean(true), DER.enumerated(0)])),
        ]
        return DER.sequence([
            DER.integer(300), DER.enumerated(1), DER.integer(300), DER.enumerated(1), DER.octets(challenge),
            DER.octets([]), DER.sequence(software), DER.sequence(hardware),
        ])
    }
}
