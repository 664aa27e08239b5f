import KeystoreText
import KeystoreX509
import Testing

@testable import KeystoreAttestation
@testable import KeystoreX509Revocation

/// Later settings, held against keys that were accepted earlier.
struct StandingTests {
    @Test func aMakerIsKnownByItsKeyAndNotByItsName() throws {
        let (maker, namesake) = try (Authority(named: "root").certificate, Authority(named: "root").certificate)
        var policy = TPMPolicy()
        for (roots, code) in [
            ([namesake, maker], nil), ([namesake], Refusal.Code.untrustedRoot), ([], .untrustedRoot),
        ] {
            policy.roots = roots
            #expect(try verdict { try policy.checkStanding(of: [], Provenance([.issuer: [maker.keyID]])) } == code)
            let chain = try ["leaf:01"] + TPMPolicy.references(to: [maker])
            #expect(try verdict { try policy.checkStanding(of: chain, Provenance(words: [])) } == code)
        }
    }

    @Test func anOldChainKnowsItsMakerByTheOldSpelling() throws {
        var policy = TPMPolicy()
        let maker = try Authority(named: "two  blanks").certificate
        policy.roots = [maker]
        let name = try IssuerName(maker.issuer)
        try #require(name.digests[1] != name.digest)
        let chain = ["leaf:01", "\(name.digests[1]):\(maker.serial.hex)"]
        #expect(try verdict { try policy.checkStanding(of: chain, Provenance(words: [])) } == nil)
    }

    @Test func aRemovedMakerCannotHaveWrittenAListedOneIntoAnOldChain() throws {
        var policy = TPMPolicy()
        policy.roots = [try Authority(named: "listed").certificate]
        let chain = try ["leaf:01"] + TPMPolicy.references(to: policy.roots + [Authority(named: "removed").certificate])
        #expect(try verdict { try policy.checkStanding(of: chain, Provenance(words: [])) } == .untrustedRoot)
    }

    @Test func anAndroidKeyNeedsItsAppAListAndItsWaiver() throws {
        let signer = String(repeating: "ab", count: 32)
        let provenance = Provenance([.signer: [signer], .expired: ["07"]])
        var policy = AndroidPolicy()
        func judge() throws -> Refusal.Code? { try verdict { try policy.checkStanding(of: [[7]], provenance) } }
        #expect(try judge() == .wrongApp)
        policy.apps = [try #require(AndroidApp(signer))]
        #expect(try judge() == .revocationUnavailable)
        policy.revocations = .serials([])
        #expect(try judge() == .expired)
        policy.allowsExpiredFactoryCertificates = true
        #expect(try judge() == nil)
    }

    @Test func noIPhoneStandsWhileNoAppIsListed() throws {
        #expect(try verdict { try ApplePolicy().checkStanding(of: Provenance(words: [])) } == .wrongApp)
    }
}
