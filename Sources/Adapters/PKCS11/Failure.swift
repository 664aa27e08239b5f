import CPKCS11
import KeystoreAPI

/// A return value other than `CKR_OK`.
struct Failure: Error, Equatable {
    let code: CK_RV

    init(_ code: CK_RV) { self.code = code }

    /// The one place where errors become return values.
    init(_ error: any Error) {
        code = (error as? Failure)?.code ?? (error as? KeystoreError).map(Self.code) ?? CKR_FUNCTION_FAILED
    }

    private static func code(for error: KeystoreError) -> CK_RV {
        switch error {
        case .keyNotFound: CKR_KEY_HANDLE_INVALID
        case .keyExists, .invalidParameter: CKR_ATTRIBUTE_VALUE_INVALID
        case .wrongPurpose, .keyInvalidated, .keyNotValidNow, .keyUsedUp, .platformStateChanged, .leaseExpired:
            CKR_KEY_FUNCTION_NOT_PERMITTED
        case .deviceLocked, .pinRequired, .passcodeNotSet, .authenticationRequired: CKR_USER_NOT_LOGGED_IN
        case .unsealFailed: CKR_ENCRYPTED_DATA_INVALID
        case .wrongPin: CKR_PIN_INCORRECT
        case .throttled, .passcodeBlocked: CKR_PIN_LOCKED
        case .authenticationFailed(let reason): reason == .refused ? CKR_FUNCTION_REJECTED : CKR_FUNCTION_CANCELED
        case .permissionDenied: CKR_FUNCTION_REJECTED
        case .unsupported: CKR_MECHANISM_INVALID
        case .limitExceeded: CKR_DEVICE_MEMORY
        case .unreachable, .connectionLost, .malformedReply, .backendUnavailable: CKR_DEVICE_ERROR
        default: CKR_FUNCTION_FAILED
        }
    }
}

func require(_ condition: Bool, else code: CK_RV) throws {
    guard condition else { throw Failure(code) }
}

func required<Value>(_ value: Value?, else code: CK_RV = CKR_ARGUMENTS_BAD) throws -> Value {
    guard let value else { throw Failure(code) }
    return value
}
