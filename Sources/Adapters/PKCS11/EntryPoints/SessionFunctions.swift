import CPKCS11
import KeystoreAPI
import SecretMemory

@c(C_OpenSession)
public func openSession(
    _ slot: CK_SLOT_ID, _ flags: CK_FLAGS, _: UnsafeMutableRawPointer?, _: CK_NOTIFY?, _ result: NumberPointer?
) -> CK_RV {
    inSlot(slot) { library in
        let result = try required(result)
        try require(flags & CKF_SERIAL_SESSION != 0, else: CKR_SESSION_PARALLEL_NOT_SUPPORTED)
        try require(library.token.isPresent, else: CKR_TOKEN_NOT_PRESENT)
        result.pointee = library.openSession(isWritable: flags & CKF_RW_SESSION != 0)
    }
}

@c(C_CloseSession)
public func closeSession(_ handle: CK_SESSION_HANDLE) -> CK_RV { inLibrary { try $0.closeSession(handle) } }

@c(C_CloseAllSessions)
public func closeAllSessions(_ slot: CK_SLOT_ID) -> CK_RV { inSlot(slot) { $0.closeAllSessions() } }

@c(C_GetSessionInfo)
public func getSessionInfo(_ handle: CK_SESSION_HANDLE, _ result: CK_SESSION_INFO_PTR?) -> CK_RV {
    inSession(handle) { library, session in
        let state =
            switch (session.isWritable, library.isLoggedIn) {
            case (false, false): CKS_RO_PUBLIC_SESSION
            case (false, true): CKS_RO_USER_FUNCTIONS
            case (true, false): CKS_RW_PUBLIC_SESSION
            case (true, true): CKS_RW_USER_FUNCTIONS
            }
        try required(result).pointee = CK_SESSION_INFO(
            slotID: onlySlot, state: state, flags: CKF_SERIAL_SESSION | (session.isWritable ? CKF_RW_SESSION : 0),
            ulDeviceError: 0)
    }
}

/// A user's PIN is not looked at. Only one that is given for a single use of a key goes to the daemon, so that a made-up
/// PIN in a program's configuration never spends a key's attempts.
@c(C_Login)
public func login(_ handle: CK_SESSION_HANDLE, _ user: CK_USER_TYPE, _ pin: BytePointer?, _ count: CK_ULONG) -> CK_RV {
    inSession(handle) { library, session in
        switch user {
        case CKU_USER: library.isLoggedIn = true
        case CKU_CONTEXT_SPECIFIC:
            let use = try required(session.latestUse, else: CKR_OPERATION_NOT_INITIALIZED)
            guard use.entry.traits.hasPIN else { return }
            try require(count >= Limits.shortestPin && count <= Limits.secret, else: CKR_PIN_INCORRECT)
            use.pin = SecretBytes(copying: try HostMemory.bytes(pin, count))
        default: throw Failure(CKR_USER_TYPE_INVALID)
        }
    }
}

@c(C_Logout)
public func logout(_ handle: CK_SESSION_HANDLE) -> CK_RV {
    inSession(handle) { library, _ in library.isLoggedIn = false }
}
