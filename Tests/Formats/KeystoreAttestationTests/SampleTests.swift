import KeystoreCryptography
import KeystoreTPMStructures
import KeystoreX509
import TestSupport
import Testing

@testable import KeystoreAttestation

@Suite(.needsSamples)
struct SampleTests {
    @Test func androidChainsGiveTheirFacts() throws {
        let samples = try Sample.all("android")
        #expect(samples.count == 12)
        let levels: [String: KeyDescription.Level] = [
            "Software": .software, "TrustedEnvironment": .trustedEnvironment, "StrongBox": .strongBox,
        ]
        for sample in samples {
            let (facts, name) = (sample.expected, sample.name)
            let evidence = try AndroidEvidence(chain: sample.file.certificates())
            let read = evidence.description
            #expect(evidence.clientKeyID == facts.client_key_id.text, name)
            #expect(evidence.chain[0].key?.description == facts.key.keyKind, name)
            #expect(evidence.isFromFactory == (facts.provisioning.text == "factory"), name)
            #expect(try read.challenge == facts.challenge_hex.unhexed(), name)
            #expect(read.attestationVersion == facts.attestationVersion.number, name)
            #expect(read.keyMintVersion == facts.keyMintVersion.number, name)
            #expect(read.attestationLevel == levels[facts.attestationSecurityLevel.text], name)
            #expect(read.keyMintLevel == levels[facts.keyMintSecurityLevel.text], name)
            #expect(read.hardware.rootOfTrust?.isLocked == facts.deviceLocked.flag, name)
            #expect(
                read.hardware.rootOfTrust?.bootState == ["Verified": 0, "Unverified": 2][facts.verifiedBootState.text],
                name)
            let signers = try facts.app_signature_digests.items.map { try $0.unhexed() }
            #expect(read.software.application?.signers == signers, name)
            let packages = facts.softwareEnforced.attestationApplicationId.packages.items
            #expect(read.software.application?.packages == packages.map { $0[dynamicMember: "name"].text }, name)
            #expect(
                evidence.needsUser(under: AndroidPolicy()) == (facts.hardwareEnforced.userAuthType.value != nil), name)
            for (list, expected) in [(read.software, facts.softwareEnforced), (read.hardware, facts.hardwareEnforced)] {
                #expect(list.purposes == Set(expected.purpose.items.compactMap(\.number)), name)
                #expect(list.digests == Set(expected.digest.items.compactMap(\.number)), name)
                #expect(list.needsNoAuthentication == (expected.noAuthRequired.flag == true), name)
                let numbers = [
                    list.numbers[.algorithm], list.numbers[.keySize], list.numbers[.curve], list.origin,
                    list.authenticators,
                    list.authenticationTimeout,
                ]
                let names = ["algorithm", "keySize", "ecCurve", "origin", "userAuthType", "authTimeout"]
                #expect(numbers == names.map { expected[dynamicMember: $0].number }, name)
            }
        }
    }

    @Test func onlyLockedPhonesWithECKeysUnderGooglesRootsAreAccepted() throws {
        let refused: [String: Refusal.Code] = [
            "android/pixel8a-tee-ec-rkp.pem": .insecureBoot, "android/pixel8a-tee-rsa-userauth.pem": .unsuitableKey,
            "android/pixelxl-software-ec.pem": .untrustedRoot,
        ]
        for sample in try Sample.all("android") {
            let evidence = try AndroidEvidence(chain: sample.file.certificates())
            let challenge = try sample.expected.challenge_hex.unhexed()
            func judge(_ challenge: [UInt8], at time: Int) throws -> Refusal.Code? {
                try verdict { try evidence.verify(challenge: challenge, under: listing(evidence), at: time) }
            }
            let time = try sample.valid_at.time()
            #expect(try judge(challenge, at: time) == refused[sample.file.text], sample.name)
            guard refused[sample.file.text] == nil else { continue }
            #expect(try judge(challenge + [0], at: time) == .wrongChallenge, sample.name)
            #expect(try judge(challenge, at: 0) == .expired, sample.name)
            #expect(try judge(challenge, at: 4_000_000_000) == .expired, sample.name)
        }
    }

    @Test func appAttestObjectsAndAssertionsGiveTheirFacts() throws {
        let samples = try Sample.all("appattest")
        var assertions = 0
        for sample in samples {
            let (facts, name, file) = (sample.expected, sample.name, try Sample(file: sample.file.text))
            let evidence = try AppAttestEvidence(decoding: file.attestation_b64.decoded())
            #expect(evidence.clientKeyID == facts.client_key_id.text, name)
            #expect(try evidence.appleKeyID == facts.apple_key_id_hex.unhexed(), name)
            #expect(try evidence.appIDHash == facts.rp_id_hash_hex.unhexed(), name)
            #expect(evidence.isDevelopment == (facts.environment.text == "development"), name)

            let (challenge, time) = try (facts.challenge_hex.unhexed(), sample.valid_at.time())
            var policy = ApplePolicy()
            policy.appIDs = [facts.app_id.text]
            func judge(_ challenge: [UInt8], at time: Int) throws -> Refusal.Code? {
                try verdict { try evidence.verify(challenge: challenge, under: policy, at: time) }
            }
            #expect(try judge(challenge, at: time) == (evidence.isDevelopment ? .development : nil), name)
            #expect(try judge(challenge, at: 4_000_000_000) == .expired, name)
            policy.isRelaxed = true
            #expect(try judge(challenge, at: 4_000_000_000) == nil, name)
            #expect(try judge(challenge + [0], at: time) == .wrongChallenge, name)

            guard let counter = facts.assertion.counter.number else { continue }
            assertions += 1
            let assertion = try AppAttestAssertion(decoding: file.assertion_b64.decoded())
            let second = try facts.assertion.client_data_hash_hex.unhexed()
            func next(after last: Int) throws -> Int {
                Int(
                    try assertion.verify(challenge: second, key: evidence.key, lastCounter: UInt32(last), under: policy)
                )
            }
            #expect(try next(after: counter - 1) == counter, name)
            #expect(try verdict { _ = try next(after: counter) } == .counter, name)
            policy.appIDs = [facts.app_id.text + "2"]
            #expect(try verdict { _ = try next(after: 0) } == .wrongApp, name)
            #expect(try judge(challenge, at: time) == .wrongApp, name)
        }
        #expect(samples.count == 5 && assertions == 4)
    }

    @Test func windowsStatementsAreSoundButNotOurs() throws {
        let samples = try Sample.all("tpm")
        #expect(samples.count == 4)
        let issuer = try Authority(named: "server").certificate
        for sample in samples {
            let (facts, name, file) = (sample.expected, sample.name, try Sample(file: sample.file.text))
            let evidence = try TPMEvidence(decoding: file.attestation_object_b64.decoded())
            #expect(evidence.algorithm == facts.alg.number, name)
            #expect(evidence.clientKeyID == facts.client_key_id.text, name)
            #expect(evidence.key.description == facts.key.keyKind, name)
            #expect(try evidence.info.extraData == facts.extra_data_hex.unhexed(), name)
            #expect(try evidence.info.name == facts.name_hex.unhexed(), name)
            #expect(
                evidence.area.attributes.rawValue == UInt32(facts.object_attributes.text.dropFirst(2), radix: 16), name)
            #expect(evidence.tpm?.fields == facts.tpm.tpmIdentity, name)
            #expect(evidence.claims == nil, name)
            let challenge = try sha256(file.client_data_json_b64.decoded())
            #expect(try verdict { try evidence.verifyStatement(challenge: challenge) } == nil, name)
            #expect(try verdict { try evidence.verifyStatement(challenge: []) } == .wrongChallenge, name)
            let whole = try verdict {
                try evidence.verify(challenge: challenge, scope: "", issuer: issuer, identity: nil, under: TPMPolicy())
            }
            #expect(whole == .untrustedRoot, name)
        }
    }

    @Test func endorsementCertificatesLoseTheirPaddingAndLeadToTheirMakers() throws {
        let samples = try Sample.all("ekcerts")
        #expect(samples.count == 8)
        let makers = try trusting(Sample.all("ek_cas").map { $0.file })
        for sample in samples {
            let (facts, name, time) = (sample.expected, sample.name, try sample.valid_at.time())
            let ders = Certificate.split(try PublicData.read(sample.file.text))
            #expect(ders.map(\.count) == [facts.der_length.number ?? 0], name)
            let leaf = try Certificate.chain(ders)[0]
            #expect(try sha256(leaf.der) == facts.sha256.unhexed(), name)
            #expect(leaf.keyID == facts.spki_sha256.text, name)
            #expect(try leaf.validity == facts.not_before.time()...facts.not_after.time(), name)
            #expect(TPMIdentity(leaf)?.fields == facts.tpm.tpmIdentity, name)
            func judge(_ given: [Certificate], _ policy: TPMPolicy, at time: Int) throws -> Refusal.Code? {
                try verdict { _ = try policy.verifyEndorsement(given, at: time) }
            }
            let issuers = try trusting(facts.chain_by_signature.items).roots
            #expect(try judge([leaf] + issuers, TPMPolicy(), at: time) == .untrustedRoot, name)
            guard sample.leadsToMaker, let top = issuers.last else {
                #expect(try judge([leaf], makers, at: time) == .untrustedRoot, name)
                continue
            }
            #expect(try makers.verifyEndorsement([leaf], at: time).map(\.der) == ders + issuers.map(\.der), name)
            #expect(try judge([leaf], makers, at: facts.not_after.time() + 1) == .expired, name)
            var rootOnly = TPMPolicy()
            rootOnly.roots = [top]
            #expect(try judge([leaf] + issuers.dropLast(), rootOnly, at: time) == nil, name)
        }
    }
}
