import KeystoreCryptography
import KeystoreX509
import TestSupport
import Testing

@testable import KeystoreAttestation

/// Chains under a root of the test's own, for what no public sample shows.
struct AndroidQuirkTests {
    static let challenge: [UInt8] = [1, 2, 3]
    static let generated = DER.explicit(702, DER.integer(0))
    static let imported = DER.explicit(702, DER.integer(2))
    static let app = DER.explicit(
        709,
        DER.octets(
            DER.sequence([DER.set([DER.sequence([DER.octets(Array("a.b".utf8)), DER.integer(1)])]), DER.set([])])))
    static let locked = boot(locked: 0xFF)

    let root: Authority
    let holder: Authority

    init() throws {
        root = try Authority(named: "root")
        holder = try Authority(named: "holder")
    }

    static func boot(locked: UInt8, state: Int = 0) -> [UInt8] {
        DER.explicit(704, DER.sequence([DER.octets([7]), [0x01, 0x01, locked], DER.enumerated(state)]))
    }

    static func description(_ hardware: [[UInt8]], software: [[UInt8]] = [], levels: [Int] = [1, 1]) -> [UInt8] {
        DER.sequence([
            DER.integer(300), DER.enumerated(levels[0]), DER.integer(300), DER.enumerated(levels[1]),
            DER.octets(challenge), DER.octets([]), DER.sequence(software + [app]), DER.sequence(hardware),
        ])
    }

    /// A certificate for `holder`'s key.
    func certificate(_ descriptions: [[UInt8]], from issuer: Authority) throws -> [UInt8] {
        try issuer.issue(
            for: #require(holder.certificate.key).der, commonName: "key",
            descriptions.map { CertificateExtension(id: KeyDescription.id, value: $0) })
    }

    func judge(chain: [[UInt8]], isRelaxed: Bool = false) throws -> Refusal.Code? {
        var policy = AndroidPolicy()
        policy.rootKeyIDs = [root.certificate.keyID]
        policy.isRelaxed = isRelaxed
        policy.apps = [try #require(AndroidApp("a.b"))]
        policy.revocations = .serials([])
        return try verdict {
            try AndroidEvidence(chain: chain + [root.certificate.der])
                .verify(challenge: Self.challenge, under: policy, at: 1_800_000_000)
        }
    }

    func judge(_ hardware: [[UInt8]], software: [[UInt8]] = [], levels: [Int] = [1, 1], isRelaxed: Bool = false) throws
        -> Refusal.Code?
    {
        let description = Self.description(hardware, software: software, levels: levels)
        return try judge(chain: [certificate([description], from: root)], isRelaxed: isRelaxed)
    }

    @Test func anyBooleanButZeroIsTrue() throws {
        for byte: UInt8 in [0x01, 0x80, 0xFF] { #expect(try judge([Self.generated, Self.boot(locked: byte)]) == nil) }
        #expect(try judge([Self.generated, Self.boot(locked: 0)]) == .insecureBoot)
    }

    @Test(arguments: [1, 2, 3, 4]) func aLockedPhoneMustHaveBootedItsMakersSystem(state: Int) throws {
        #expect(try judge([Self.generated, Self.boot(locked: 0xFF, state: state)]) == .insecureBoot)
    }

    @Test func tagsMayComeInAnyOrderAndUnknownOnesAreSkipped() throws {
        var random = SeededGenerator(seed: 3)
        let entries = [
            DER.explicit(1, [0x31, 0x06] + DER.integer(3) + DER.integer(2)), DER.explicit(504, DER.integer(2)),
            Self.generated, Self.locked, DER.explicit(29, DER.null), DER.explicit(99_999, [0xFF, 0xFF]),
        ]
        for _ in 0..<20 {
            let shuffled = entries.shuffled(using: &random)
            #expect(try judge(shuffled) == nil)
            let list = try Authorizations(ASN1(DER.sequence(shuffled)))
            #expect(list.purposes == [2, 3] && list.authenticators == 2)
        }
    }

    @Test func anImportedKeyIsRefusedEvenWhenRelaxed() throws {
        for isRelaxed in [false, true] {
            #expect(
                try judge([Self.imported, Self.locked], software: [Self.generated], isRelaxed: isRelaxed)
                    == .unsuitableKey)
        }
    }

    @Test func theSoftwareListDoesNotSpeakForTheHardware() throws {
        #expect(try judge([Self.locked], software: [Self.generated]) == .unsuitableKey)
        #expect(try judge([Self.generated], software: [Self.locked]) == .insecureBoot)
        #expect(try judge([], software: [Self.generated], levels: [0, 0], isRelaxed: true) == nil)
    }

    @Test(arguments: [[0, 1], [1, 0]]) func bothLevelsMustBeAboveSoftware(levels: [Int]) throws {
        #expect(try judge([Self.generated, Self.locked], levels: levels) == .notHardware)
    }

    @Test func aDescriptionMayRepeatButNotContradictItself() throws {
        #expect(try judge([Self.generated, Self.generated, Self.locked]) == nil)
        #expect(try judge([Self.generated, Self.imported, Self.locked]) == .malformed)
        #expect(try judge([Self.generated, Self.boot(locked: 0), Self.locked]) == .malformed)
        let good = Self.description([Self.generated, Self.locked])
        #expect(try judge(chain: [certificate([good, good], from: root)]) == .malformed)
    }

    @Test(arguments: [1_700_000_000_123, 1_700_000_000_123_456])
    func creationTimesComeInMillisecondsOrMicroseconds(value: Int) throws {
        #expect(
            try Authorizations(ASN1(DER.sequence([DER.explicit(701, DER.integer(value))]))).created == 1_700_000_000)
    }

    @Test func theHolderOfAnAttestedKeyCannotExtendItsChain() throws {
        let good = Self.description([Self.generated, Self.locked])
        let forged = try certificate([good], from: holder)
        let (attested, plain) = try (certificate([good], from: root), certificate([], from: root))
        #expect(try judge(chain: [forged, plain]) == nil)
        #expect(try judge(chain: [forged, attested]) == .malformed)
        #expect(try judge(chain: [forged, attested], isRelaxed: true) == .malformed)
        #expect(try judge(chain: [certificate([], from: holder), attested]) == .malformed)
    }

    /// Signed garbage reaches the description's reader, which damage to a real chain seldom does.
    @Test func aGarbledDescriptionNeverAnswersAnotherChallenge() throws {
        var random = SeededGenerator(seed: 4)
        let good = Self.description([Self.generated, Self.locked], software: [DER.explicit(701, DER.integer(.max))])
        var refused = 0
        for _ in 0..<300 {
            let garbled = random.mutation(of: good)
            if try judge(chain: [certificate([garbled], from: root)]) == nil {
                #expect(garbled.firstRange(of: Self.challenge) != nil)
            } else {
                refused += 1
            }
        }
        #expect(refused > 200)
    }
}
