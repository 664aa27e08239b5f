import KeystoreCBOR
import KeystoreCryptography
import KeystoreX509
import TestSupport
import Testing

@testable import KeystoreAttestation

/// A sample that is accepted as it is.
private struct Accepted {
    let name: Comment
    /// A chain's certificates, or one CBOR object.
    let parts: [[UInt8]]
    /// The stretches of `parts` that a signature covers, and the signatures.
    let signed: [[UInt8]]
    let check: ([[UInt8]]) throws -> Void

    static func stretches(ofCertificate der: [UInt8]) throws -> [[UInt8]] {
        let fields = try ASN1(der).children()
        return [Array(fields[0].encoded), try fields[2].bits()]
    }

    static func android() throws -> [Accepted] {
        try Sample.all("android").filter { $0.expected.deviceLocked.flag == true }.map { sample in
            let (chain, time) = try (sample.file.certificates(), sample.valid_at.time())
            let challenge = try sample.expected.challenge_hex.unhexed()
            let policy = try listing(AndroidEvidence(chain: chain))
            return Accepted(name: sample.name, parts: chain, signed: try chain.flatMap(stretches)) {
                try AndroidEvidence(chain: $0).verify(challenge: challenge, under: policy, at: time)
            }
        }
    }

    static func apple() throws -> [Accepted] {
        var all: [Accepted] = []
        for sample in try Sample.all("appattest") {
            let file = try Sample(file: sample.file.text)
            let (bytes, time) = try (file.attestation_b64.decoded(), sample.valid_at.time())
            let challenge = try file.challenge_hex.unhexed()
            let object = try AttestationObject(decoding: bytes, format: "apple-appattest")
            var policy = ApplePolicy()
            policy.appIDs = [sample.expected.app_id.text]
            policy.isRelaxed = file.environment.text == "development"
            // Relaxed attestation waives the root, and with it the signature on the intermediate.
            let chain = object.chain.prefix(policy.isRelaxed ? 1 : 2)
            let signed = try chain.map(\.der).flatMap(stretches) + [object.data.encoded]
            all.append(
                Accepted(name: sample.name, parts: [bytes], signed: signed) { [policy] in
                    try AppAttestEvidence(decoding: $0[0]).verify(challenge: challenge, under: policy, at: time)
                })
            guard file.assertion_b64.value != nil else { continue }
            let (assertion, second) = try (file.assertion_b64.decoded(), file.assertion_challenge_hex.unhexed())
            let map = try CBOR(decoding: assertion)
            let fields = ["signature", "authenticatorData"].map { map[$0]?.bytes ?? [] }
            all.append(
                Accepted(name: sample.name, parts: [assertion], signed: fields) { [policy] in
                    _ = try AppAttestAssertion(decoding: $0[0])
                        .verify(challenge: second, key: object.chain[0].key, lastCounter: 0, under: policy)
                })
        }
        return all
    }

    static func tpm() throws -> [Accepted] {
        try Sample.all("tpm").map { sample in
            let file = try Sample(file: sample.file.text)
            let challenge = try sha256(file.client_data_json_b64.decoded())
            let signed = try [file.auth_data_hex, file.cert_info_hex, file.pub_area_hex, file.sig_hex].map {
                try $0.unhexed()
            }
            return Accepted(name: sample.name, parts: [try file.attestation_object_b64.decoded()], signed: signed) {
                try TPMEvidence(decoding: $0[0]).verifyStatement(challenge: challenge)
            }
        }
    }

    static func endorsements() throws -> [Accepted] {
        try Sample.all("ekcerts").filter { $0.leadsToMaker }.map { sample in
            let ders = Certificate.split(try PublicData.read(sample.file.text))
            let (policy, time) = try (trusting(sample.expected.chain_by_signature.items), sample.valid_at.time())
            return Accepted(name: sample.name, parts: ders, signed: try ders.flatMap(stretches)) {
                _ = try policy.verifyEndorsement(Certificate.chain($0), at: time)
            }
        }
    }

    static func all() throws -> [Accepted] {
        let all = try android() + apple() + tpm() + endorsements()
        #expect(all.count == 9 + 9 + 4 + 4)
        for sample in all { try #require(try sample.accepts(sample.parts), sample.name) }
        return all
    }

    func accepts(_ parts: [[UInt8]]) throws -> Bool { try verdict { try check(parts) } == nil }
}

struct DamageTests {
    @Test(.needsSamples) func oneChangedBitOfWhatIsSignedIsRefused() throws {
        var random = SeededGenerator(seed: 1)
        for sample in try Accepted.all() {
            for stretch in sample.signed {
                let places = sample.parts.enumerated().compactMap { part, bytes in
                    bytes.firstRange(of: stretch).map { (part, $0) }
                }
                let (part, range) = try #require(places.first, sample.name)
                for _ in 0..<24 {
                    let (index, bit) = (Int.random(in: range, using: &random), random.number(below: 8))
                    var parts = sample.parts
                    parts[part][index] ^= 1 << UInt8(bit)
                    #expect(try !sample.accepts(parts), "\(sample.name): part \(part), byte \(index), bit \(bit)")
                }
            }
        }
    }

    /// Damage to what nobody signs, such as Apple's receipt, may pass. Evidence that is cut short never does.
    @Test(.needsSamples) func cutGarbledAndSplicedEvidenceIsRefused() throws {
        var random = SeededGenerator(seed: 2)
        let samples = try Accepted.all()
        let donors = samples.flatMap(\.parts)
        for sample in samples {
            for round in 0..<90 {
                var parts = sample.parts
                let part = random.number(below: parts.count)
                let (original, donor) = (parts[part], donors[random.number(below: donors.count)])
                let head = Array(original.prefix(random.number(below: original.count)))
                switch round % 3 {
                case 0: parts[part] = head
                case 1: parts[part] = random.mutation(of: original)
                default:
                    let graft = donor.dropFirst(random.number(below: donor.count))
                        .prefix(min(32, original.count - head.count))
                    parts[part] = head + graft + original.dropFirst(head.count + graft.count)
                }
                guard try sample.accepts(parts) else { continue }
                let isIntact = sample.signed.allSatisfy { stretch in
                    parts.contains { $0.firstRange(of: stretch) != nil }
                }
                #expect(round % 3 != 0 && isIntact, "\(sample.name): round \(round)")
            }
        }
    }

    /// What each reader of a stranger's bytes says of them.
    private func verdicts(_ bytes: [UInt8]) throws -> Set<Refusal.Code?> {
        try [
            verdict { _ = try AndroidEvidence(chain: [bytes]) }, verdict { _ = try AppAttestEvidence(decoding: bytes) },
            verdict { _ = try AppAttestAssertion(decoding: bytes) }, verdict { _ = try TPMEvidence(decoding: bytes) },
        ]
    }

    @Test func deepNestingIsRefused() throws {
        for opener: UInt8 in [0x81, 0xA1, 0x9F, 0xBF, 0xC1, 0x5F] {
            #expect(try verdicts(Array(repeating: opener, count: 60_000) + [0]) == [.malformed])
        }
        let sequences = (0..<10_000).reduce(DER.null) { inner, _ in
            [0x30, 0x82, UInt8(inner.count >> 8), UInt8(inner.count & 0xFF)] + inner
        }
        #expect(try verdicts(sequences) == [.malformed])
    }

    @Test func hugeClaimedLengthsAreRefused() throws {
        let ones = [UInt8](repeating: 0xFF, count: 7)
        for head: UInt8 in [0x1B, 0x3B, 0x5B, 0x7B, 0x9B, 0xBB] {
            for first: UInt8 in [0x00, 0x7F, 0xFF] {
                #expect(try verdicts([head, first] + ones + [0, 0]) == [.malformed])
            }
        }
        let heads = [[], [0x30, 0x84], [0x30, 0x88, 0x7F], [0x30, 0x80], [0x30, 0xFF], [0xBF] + ones]
        for head in heads { #expect(try verdicts(head + ones) == [.malformed]) }
        #expect(try verdicts([]) == [.malformed])
    }

    @Test func evidenceEndsAt64KiB() throws {
        #expect(try verdicts(Array(repeating: 0, count: 65_536)) == [.malformed])
        #expect(try verdicts(Array(repeating: 0, count: 65_537)) == [.tooLarge])
        let halves = Array(repeating: [UInt8](repeating: 0, count: 32_769), count: 2)
        #expect(try verdict { _ = try AndroidEvidence(chain: halves) } == .tooLarge)
    }

    @Test func aChainEndsAtEightCertificates() throws {
        let der = try Authority(named: "root").certificate.der
        #expect(try Certificate.chain(Array(repeating: der, count: 8)).count == 8)
        let nine = Array(repeating: der, count: 9)
        func object(_ format: String) -> [UInt8] {
            CBOR(["fmt": CBOR(format), "attStmt": CBOR(["x5c": .array(nine.map(CBOR.bytes))])]).encoded
        }
        #expect(try verdict { _ = try AndroidEvidence(chain: nine) } == .tooLarge)
        #expect(try verdict { _ = try AppAttestEvidence(decoding: object("apple-appattest")) } == .tooLarge)
        #expect(try verdict { _ = try TPMEvidence(decoding: object("tpm")) } == .tooLarge)
        #expect(try verdict { _ = try AndroidEvidence(chain: []) } == .malformed)
    }
}
