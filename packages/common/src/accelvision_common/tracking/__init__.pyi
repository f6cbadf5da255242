from .figures import Masks as Masks
