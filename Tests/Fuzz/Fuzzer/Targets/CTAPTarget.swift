import KeystoreAPI
import KeystoreCBOR
import KeystorePOSIX

@testable import KeystoreCore
@testable import Passkeys

/// One request to the passkey authenticator, and the alias and the reason that it would lead to.
struct CTAPTarget: FuzzTarget {
    func seeds() -> [[UInt8]] {
        func request(_ command: UInt8, _ fields: CBOR...) -> [UInt8] {
            [command] + CBOR.map(zip(1..., fields).map { .init(key: .integer($0), value: $1) }).encoded
        }
        let hash = CBOR.bytes(Array(repeating: 1, count: 32))
        let site = CBOR(String(repeating: "é .", count: 30))
        let list = CBOR.array([CBOR(["alg": .integer(-7), "id": hash, "type": CBOR("public-key")])])
        let user = CBOR(["id": .bytes([1]), "name": site, "displayName": site])
        let options = CBOR(["rk": .boolean(true), "up": .boolean(true), "uv": .boolean(false)])
        return [
            [4], request(1, hash, CBOR(["id": site]), user, list, list, CBOR([:]), options),
            request(2, site, hash, list, CBOR([:]), options), request(2, site, hash, list, .null, options, .bytes([])),
        ]
    }

    func run(_ input: [UInt8]) {
        switch try? CTAPRequest(decoding: input) {
        case .register(let request): check(request.site, as: request.account)
        case .logIn(let request): check(request.site)
        case .probe(let site, _), .touch(let site): check(site)
        case .info, nil: break
        }
        if let purpose = PasskeyPurpose(reason: input.string) {
            expect(purpose.reason.ascii == input.string.ascii, "a reason is read back whole")
        }
    }

    private func check(_ site: Site, as account: Account? = nil) {
        expect(Alias(site.prefix + String(repeating: "0", count: 16)) != nil, "the daemon takes the alias")
        for action in PasskeyPurpose.Action.allCases {
            let purpose = site.purpose(action, as: account)
            expect(purpose.reason.utf8.count <= Limits.reason, "the daemon takes the reason")
            expect(purpose.reason.printable.ascii == purpose.reason.ascii, "all of a reason is seen")
            expect(PasskeyPurpose(reason: purpose.reason) == purpose, "the prompter reads what was meant")
        }
    }
}
