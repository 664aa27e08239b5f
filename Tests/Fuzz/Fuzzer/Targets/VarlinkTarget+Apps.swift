import KeystoreDeviceAuthn
import KeystoreJSON

@testable import DeviceBinding
@testable import OfflineVault
@testable import RelyingParty

extension VarlinkTarget {
    /// The sign-in server's requests and replies, and what the client and the vault store.
    func readAsApps(_ json: JSON) throws {
        let types: [any JSONCodable.Type] = [
            PasswordHash.self, SealedPINSecret.self, Invitation.self, DeviceBinding.Session.self, AccountState.self,
            PINBlob.self, OfflineVault.Header.self, Wrapper.self,
        ]
        for type in types { try roundTrip(type, json, .ignoreUnknown) }
        _ = try? KeyClaim(json: json, .ignoreUnknown)
        _ = try? IdentityBody(json)
        _ = try? SettingsChange(json: json, .ignoreUnknown)
        _ = (try? DeviceBinding.Flow(json: json, .ignoreUnknown))?.devices.line
        expect((try? Reply(server: "", status: 400, body: json).accepted()) == nil, "a refusal is never a success")
    }
}
