import KeystoreAPI
import KeystoreJSON
import SecretMemory
import Testing

@testable import KeystoreCore

struct RequestTests {
    /// A term that the core lacks could never be used, and a case that the client lacks could never be named.
    @Test func theClosedEnumsAndTheClientsTermsAreTheSameWords() {
        func check<Closed: Word>(_: Closed.Type) { #expect(Closed.allCases.map(\.term) == Closed.Public.allCases) }
        check(KeyType.self)
        check(KeyPurpose.self)
        check(KeyLevel.self)
        check(KeyOrigin.self)
        check(AccessClass.self)
        check(KeystoreCore.Method.self)
        check(SignRequest.Hash.self)
        check(SignRequest.Padding.self)
    }

    @Test func everyFieldOfAPolicyIsARestrictionAndComesBackAsItWas() throws {
        let policy = Policy(
            accessibility: .whenUnlocked, authentication: .init([.polkit, .passcode], validSeconds: 5), pinAttempts: 3,
            notBefore: 1, notAfter: 2, maxUses: 4, pcrs: [7], lease: LeaseTerms(issuer: [1], subject: "s"))
        let restrictions = try Restrictions(json: policy.json, .refuseUnknown)
        #expect(restrictions.all.map(\.name) == Restriction.Name.allCases)
        #expect(Mirror(reflecting: policy).children.count == restrictions.all.count)
        #expect(try Restrictions(stored: restrictions.stored).policy == policy)
    }

    @Test(arguments: [
        (#"{"onTuesdays":true}"#, "policy.onTuesdays"), (#"{"accessibility":"never"}"#, "policy.accessibility"),
        (#"{"authentication":{"methods":["iris"]}}"#, "policy.authentication.methods"),
        (#"{"authentication":{"methods":[]}}"#, "policy.authentication.methods"),
        (#"{"authentication":{"methods":["polkit"],"validSeconds":-1}}"#, "policy.authentication.validSeconds"),
        (#"{"notBefore":2,"notAfter":1}"#, "policy.notAfter"), (#"{"maxUses":0}"#, "policy.maxUses"),
        (#"{"pcrs":[]}"#, "policy.pcrs"), (#"{"pcrs":[24]}"#, "policy.pcrs"),
        (#"{"pinAttempts":11}"#, "policy.pinAttempts"),
        (#"{"pinAttempts":3}"#, "pin"), (#"{"lease":{"issuer":"AA==","subject":"s"}}"#, "policy.lease.issuer"),
    ])
    func aPolicyThatMakesNoSenseIsRefusedByName(text: String, parameter: String) throws {
        let policy = try JSON(parsing: secret(text), maxValues: 16)
        var named: String?
        do {
            let _: CreateKeyRequest = try request(["alias": "key", "algorithm": "p256", "policy": policy])
        } catch JSONError.field(let path, _) {
            named = path
        } catch KeystoreError.invalidParameter(let name, _) {
            named = name
        }
        #expect(named == parameter)
    }

    @Test(arguments: KeyType.allCases) func onlyP256AndRSAHaveAChoiceOfPurpose(type: KeyType) throws {
        let allowed = KeyPurpose.allCases.filter { (try? Gate.purpose(of: type, named: $0)) == $0 }
        let unusual: [KeyType: [KeyPurpose]] = [
            .p256: [.sign, .seal, .agree], .aes256: [.seal], .rsa2048: [.sign, .decrypt], .rsa3072: [.sign, .decrypt],
            .rsa4096: [.sign, .decrypt],
        ]
        #expect(allowed == unusual[type] ?? [.sign])
        #expect(try Gate.purpose(of: type, named: nil) == allowed.first)
    }

    @Test(arguments: [
        (KeyType.p256, "padding", "pss"), (.hmacSha256, "hash", "sha512"), (.ed25519, "hash", "sha256"),
    ])
    func signingRefusesWhatTheTypeDoesNotTake(type: KeyType, field: String, value: String) throws {
        let sign: SignRequest = try request([
            "alias": "key", "message": Bytes([1]), "padding": field == "padding" ? value : nil,
            "hash": field == "hash" ? value : nil,
        ])
        guard case .invalidParameter(let named, _) = failure(of: { _ = try SigningInput(sign, for: type) }) else {
            Issue.record("it was taken")
            return
        }
        #expect(named == field)
    }
}
