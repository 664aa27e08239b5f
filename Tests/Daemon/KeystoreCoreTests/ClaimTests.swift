import KeystoreAPI
import KeystoreAttestation
import KeystoreCryptography
import Testing

@testable import KeystoreCore

/// What the daemon says of a key's gates: in `enforcedBy`, and in evidence.
struct ClaimTests {
    private func record(_ restrictions: Restriction..., purpose: KeyPurpose = .sign) throws -> GatedRecord {
        let key = KeyFacts(id: "", type: .p256, purpose: purpose, level: .tpm, publicKey: nil, origin: .generated)
        return GatedRecord(
            id: RecordID(bytes: []), owner: .user(1), alias: try #require(Alias("k")),
            facts: RecordFacts(content: .key(key), restrictions: Restrictions(restrictions), created: 0), payload: [])
    }

    private func claim(_ record: GatedRecord) throws -> SoftwareClaim {
        try SoftwareClaim(record, publicKey: KeyPair(generating: .p256).publicHalf)
    }

    @Test(arguments: [true, false]) func aLockIsCryptographyOnlyWithAPasscode(hasPasscode: Bool) throws {
        let gated = try record(.accessibility(.whenUnlocked), .maxUses(1)).enforcedBy(userHasPasscode: hasPasscode)
        #expect(gated == ["accessibility": hasPasscode ? .cryptography : .daemon, "maxUses": .daemon])
        #expect(try record(.accessibility(.always)).enforcedBy(userHasPasscode: hasPasscode) == [:])
    }

    @Test(arguments: [[KeystoreCore.Method.passcode], [.fingerprint], [.polkit], [.passcode, .polkit]])
    func anApprovalIsCryptographyExactlyIfItsClassWrapsTheKey(methods: [KeystoreCore.Method]) throws {
        let gated = try record(.authentication(methods, validSeconds: 0))
        #expect(
            gated.enforcedBy(userHasPasscode: true) == [
                "authentication": methods == [.passcode] ? .cryptography : .daemon
            ])
        #expect(gated.wrappings.classes == (methods == [.passcode] ? [.passcode] : []))
    }

    @Test(arguments: [(7, false, Enforcer.tpm), (16, false, .daemon), (16, true, .tpm)])
    func pcrsAreTheTPMsOnlyIfRootCannotSetThem(pcr: Int, wasChecked: Bool, expected: Enforcer) throws {
        var bound = try record(.pcrs([7, pcr]))
        bound.facts.pcrPolicy = [1]
        bound.facts.hasMeasuredPCRs = wasChecked
        #expect(bound.enforcedBy(userHasPasscode: false) == ["pcrs": expected])
    }

    @Test(arguments: [
        ([KeystoreCore.Method.passcode], 1, true), ([.fingerprint], 2, true), ([.passcode, .fingerprint], 3, true),
        ([.polkit], 1, false),
    ])
    func evidenceNamesEachMethodAsAndroidDoes(methods: [KeystoreCore.Method], bits: Int, isComplete: Bool) throws {
        let claim = try claim(record(.authentication(methods, validSeconds: 7)))
        #expect(claim.authenticators == bits && claim.authenticationTimeout == 7)
        #expect((claim.policy == nil) == isComplete)
    }

    @Test(arguments: [
        Restriction.accessibility(.afterFirstUnlock), .pinAttempts(3), .pcrs([7]),
        .lease(LeaseTerms(issuer: [], subject: "")),
    ])
    func whatAndroidCannotSayGoesAlongAsJSON(restriction: Restriction) throws {
        #expect(try claim(record(restriction)).policy?.contains(restriction.name.rawValue) == true)
    }

    @Test func onlyASigningKeyIsSaidToSign() throws {
        #expect(
            try KeyPurpose.allCases.map { try claim(record(purpose: $0)).purpose } == [.sign, .agree, .agree, .decrypt])
    }

    @Test func onlyAnApprovalForEachUseProvesPresence() throws {
        let records = try [
            record(.authentication([.polkit], validSeconds: 0)), record(.authentication([.polkit], validSeconds: 1)),
            record(.pinAttempts(3)),
        ]
        #expect(records.map(\.provesPresence) == [true, false, false])
    }
}
